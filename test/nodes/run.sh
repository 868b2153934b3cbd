#!/bin/sh
# Installs what the guests need, and then runs the tests in namespaces of their own, with no route out.
set -eu
cd "$(dirname "$0")/../.."

[ "$(id -u)" = 0 ] || { echo 'test:nodes needs root.' >&2 && exit 2; }
for program in mmdebstrap systemd-nspawn dpkg-scanpackages micromamba go gcc gpg openssl ip; do
  command -v $program >/dev/null || { echo "$program is not on PATH. See docs/contributing.md." >&2 && exit 2; }
done
if [ -n "${SLIPWAY_CONTROLLERS:-}" ]; then
  SLIPWAY_CONTROLLERS=$(cd "${INIT_CWD:-.}" && cd "$SLIPWAY_CONTROLLERS" && pwd)
fi
umask 022
node test/nodes/install.js

SLIPWAY_NODES_FOLDER=$(mktemp -d /var/tmp/slipway-nodes-XXXXXX)
export SLIPWAY_NODES_FOLDER
cgroup=${SLIPWAY_NODES_FOLDER##*/}
trap 'trap "" HUP INT TERM; test/nodes/cgroups.sh remove "$cgroup"; rm -rf --one-file-system "$SLIPWAY_NODES_FOLDER"' EXIT
trap 'exit 130' HUP INT TERM

# The inner shell stays, as the first process, to reap orphans. In the background, so that a signal is handled at once.
setpriv --pdeathsig KILL sh -ec 'test/nodes/cgroups.sh enter "$0" $$ && exec "$@"' "$cgroup" \
  unshare --net --mount --pid --fork --kill-child --mount-proc sh -ec '
    mount -t tmpfs -o mode=755 tmpfs /run
    ip link set lo up
    node_modules/.bin/vitest run --config test/nodes/vitest.config.js "$@" || exit' sh "$@" &
wait $!
