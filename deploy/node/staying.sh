#!/bin/sh
# For keepalived. It fails once Slipway drains this server, so that the API's address moves before the server goes.
credentials=/var/lib/kubelet/pki/kubelet-client-current.pem
! curl -sk -m 2 --cert $credentials "https://127.0.0.1:6443/api/v1/nodes/$1" | grep -Eq '"slipway/(leaving|stopping)"'
