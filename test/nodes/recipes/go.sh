#!/bin/sh
# The pod network and the cluster's DNS, from the Go module proxy.
set -eu
export GOBIN="$PWD"
CGO_ENABLED=0 go install -ldflags='-s -w' github.com/coredns/coredns@v1.12.1
CGO_ENABLED=1 go install -ldflags='-s -w' github.com/flannel-io/flannel@v0.27.4
