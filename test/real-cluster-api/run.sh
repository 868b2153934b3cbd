#!/bin/sh
# Cluster API's webhooks listen on every address, so all of this runs in a network namespace that has only loopback.
set -eu

if [ $# -lt 1 ]; then
  echo 'Usage: npm run test:cluster-api -- FOLDER. docs/contributing.md says what the folder holds.' >&2
  exit 2
fi
SLIPWAY_CONTROLLERS=$(cd "${INIT_CWD:-.}" && cd "$1" && pwd)
shift
for file in core bootstrap control-plane core-components.yaml bootstrap-components.yaml control-plane-components.yaml \
  metadata.yaml clusterctl; do
  [ -f "$SLIPWAY_CONTROLLERS/$file" ] || { echo "$SLIPWAY_CONTROLLERS has no $file. See docs/contributing.md." >&2 && exit 2; }
done
export SLIPWAY_CONTROLLERS PATH="$SLIPWAY_CONTROLLERS:$PATH"
for program in kube-apiserver kube-controller-manager kubeadm kubectl etcd temporal; do
  command -v $program >/dev/null || { echo "$program is neither in that folder nor on PATH." >&2 && exit 2; }
done

exec unshare --net --map-root-user sh -ec \
  'ip link set lo up && exec npx vitest run --config test/real-cluster-api/vitest.config.js "$@"' sh "$@"
