pools:
  - k8s
guests:
  - vmid: 9000
    name: noble
    template: true
