#!/bin/sh
# Creates the namespace unless it exists, and has it keep closed workflows for 30 days. The worker adds its search attributes itself.
set -eu

namespace="${TEMPORAL_NAMESPACE:-default}"

# The server's port opens some seconds before it takes calls.
for _ in $(seq 60); do
  if described=$(temporal operator namespace describe --namespace "$namespace" --output json 2>/dev/null); then
    # Earlier releases made it with seven days. Any other time is its owner's choice.
    case "$described" in
      *'"604800s"'*) temporal operator namespace update --namespace "$namespace" --retention 720h && exit 0 ;;
      *) exit 0 ;;
    esac
  else
    temporal operator namespace create --namespace "$namespace" --retention 720h && exit 0
  fi
  sleep 2
done
exit 1
