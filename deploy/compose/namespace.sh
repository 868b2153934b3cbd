#!/bin/sh
# Creates the namespace unless it exists. The worker adds its search attributes itself.
set -eu

namespace="${TEMPORAL_NAMESPACE:-default}"

# The server's port opens some seconds before it takes calls.
for _ in $(seq 60); do
  temporal operator namespace describe --namespace "$namespace" >/dev/null 2>&1 && exit 0
  temporal operator namespace create --namespace "$namespace" --retention 168h && exit 0
  sleep 2
done
exit 1
