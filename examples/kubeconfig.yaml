# Lets the pools of cluster "lab" wait for their Nodes, and drain them. It reads the file `kubeconfig` beside it.
apiVersion: v1
kind: Secret
metadata:
  name: lab-kubeconfig
  annotations: { slipway/from-file: value=kubeconfig }
