#!/bin/sh
# cgroups.sh enter NAME PID | remove NAME: a child of the caller's own cgroup, in every hierarchy.
set -eu

parents() {
  while IFS=: read -r _ controllers path; do
    hierarchy=/sys/fs/cgroup/${controllers#name=}
    if [ -z "$controllers" ] && [ -d /sys/fs/cgroup/unified ]; then hierarchy=/sys/fs/cgroup/unified; fi
    echo "$hierarchy$path"
  done </proc/self/cgroup
}

enter() {
  for parent in $(parents); do
    mkdir -p "$parent/$1"
    for file in cpuset.cpus cpuset.mems; do
      if [ -f "$parent/$1/$file" ]; then cat "$parent/$file" >"$parent/$1/$file"; fi
    done
    echo "$2" >"$parent/$1/cgroup.procs"
  done
}

# Kills whatever is inside. A frozen process dies only once it thaws.
remove() {
  for _ in $(seq 600); do
    left=$(for parent in $(parents); do if [ -d "$parent/$1" ]; then echo "$parent/$1"; fi; done)
    [ -n "$left" ] || return 0
    {
      find $left -name cgroup.procs -exec cat {} + | sort -u | grep -vx 0 | xargs -r kill -KILL
      for state in $(find $left -name freezer.state); do echo THAWED >"$state"; done
      find $left -depth -type d -exec rmdir {} + || sleep 0.1
    } 2>/dev/null || true
  done
  echo "Cannot remove $left" >&2
  return 1
}

"$@"
