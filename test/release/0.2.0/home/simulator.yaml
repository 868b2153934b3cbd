nodes:
  - name: pve1
    memoryGiB: 64
  - name: pve2
    memoryGiB: 64
tokens:
  - id: slipway@pve!home
    secret: 00000000-0000-4000-8000-000000000000
    acl:
      /:
        - '*'
guests:
  - vmid: 8000
    node: pve2
    name: in-the-way
    memoryMiB: 40960
  - vmid: 9000
    node: pve1
    name: noble
    template: true
