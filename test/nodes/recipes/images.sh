#!/bin/sh
# NAME.tar and NAME.sha256: the layers of the container images, uncompressed so that a pull costs little.
set -eu
stock=$1/root tools=$2/tools go=$3 kubernetes=$4
lib=usr/lib/x86_64-linux-gnu

put() { install -D "$1" "layer/$2"; }
script() { install -D /dev/stdin "layer/$1"; }
libraries() {
  mkdir -p layer/$lib
  for program; do
    "$stock/$lib/ld-linux-x86-64.so.2" --library-path "$tools/$lib:$stock/$lib" --list "$program"
  done | awk '$2 == "=>" && $1 !~ /^\/|^libc\.so/ { print $3 }' | sort -u | xargs -r cp -L -t layer/$lib
}
pack() {
  tar -cf "$1.tar" --owner=0 --group=0 -C layer .
  sha256sum <"$1.tar" | head -c 64 >"$1.sha256"
  rm -r layer
}

put "$stock/$lib/ld-linux-x86-64.so.2" lib64/ld-linux-x86-64.so.2
for name in c.so.6 m.so.6 dl.so.2 pthread.so.0 resolv.so.2; do put "$stock/$lib/lib$name" $lib/lib$name; done
install -d -m 1777 layer/tmp
pack libc

put "$tools/usr/bin/busybox" bin/busybox
for applet in $(layer/bin/busybox --list | grep -vx busybox); do ln -s busybox "layer/bin/$applet"; done
pack busybox

put "$tools/usr/sbin/xtables-nft-multi" usr/sbin/xtables-nft-multi
for name in iptables ip6tables; do
  for suffix in '' -save -restore; do ln -s xtables-nft-multi layer/usr/sbin/$name$suffix; done
done
for name in conntrack nft; do put "$tools/usr/sbin/$name" usr/sbin/$name; done
libraries layer/usr/sbin/xtables-nft-multi layer/usr/sbin/conntrack layer/usr/sbin/nft
cp -a "$tools/$lib/xtables" layer/$lib
pack iptables

for name in etcdctl etcdutl; do put "$tools/usr/bin/$name" usr/local/bin/$name; done
put "$tools/usr/bin/etcd" opt/etcd
# Off the PATH, since the real image has no shell.
put "$tools/usr/bin/busybox" opt/sh
script usr/local/bin/etcd <<'END'
#!/opt/sh
# This is etcd 3.5 under every tag, and kubeadm gives 3.6 two options by their newer names.
for option; do
  shift
  case $option in
  --feature-gates=InitialCorruptCheck=true) option=--experimental-initial-corrupt-check=true ;;
  --watch-progress-notify-interval=*) option=--experimental-${option#--} ;;
  esac
  set -- "$@" "$option"
done
exec /opt/etcd "$@"
END
pack etcd

put "$go/coredns" coredns
pack coredns
put "$go/flannel" opt/bin/flanneld
pack flannel

for version in $(ls "$kubernetes"); do
  for name in kube-apiserver kube-controller-manager kube-scheduler; do
    put "$kubernetes/$version/bin/$name" usr/local/bin/$name
    pack "$name-$version"
  done
  put "$kubernetes/$version/bin/kube-proxy" opt/kube-proxy
  script usr/local/bin/kube-proxy <<'END'
#!/bin/sh -e
# The size of the conntrack table belongs to the whole host, so kube-proxy sets it in files of its own.
for file in /proc/sys/net/netfilter/nf_conntrack_max /sys/module/nf_conntrack/parameters/hashsize; do
  [ -e $file ] || continue
  cat $file >/tmp/${file##*/}
  mount --bind /tmp/${file##*/} $file
done
exec /opt/kube-proxy "$@"
END
  pack "kube-proxy-$version"
done
