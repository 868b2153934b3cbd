# The RancherOS operator made this CRD at start-up and shipped no file. Slipway checks the free-form parts itself.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: managedosimages.rancheros.cattle.io
spec:
  group: rancheros.cattle.io
  scope: Namespaced
  names: { kind: ManagedOSImage, plural: managedosimages, singular: managedosimage }
  versions:
    - name: v1
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: Image, type: string, jsonPath: .spec.osImage }
        - { name: Clusters, type: string, jsonPath: .status.display.readyClusters }
        - { name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status' }
        - { name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason' }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: An OS image that Fleet rolls out to the nodes of the chosen clusters.
          type: object
          properties:
            spec:
              type: object
              properties:
                osImage:
                  description: The image to upgrade to. Empty removes the Bundle, and nodes keep what they run.
                  type: string
                managedOSVersionName:
                  description: A ManagedOSVersion of this group and namespace, which gives the image if osImage is empty.
                  type: string
                cloudConfig:
                  description: Given to the upgrade as /run/data/cloud-config. Any change upgrades every node again.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nodeSelector: &selector
                  type: object
                  properties:
                    matchLabels: { type: object, additionalProperties: { type: string } }
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: { type: string }
                          operator: { type: string, enum: [In, NotIn, Exists, DoesNotExist] }
                          values: &words { type: array, items: { type: string } }
                concurrency:
                  description: How many nodes of a cluster upgrade at once. The default is 1, and 0 pauses.
                  type: integer
                  format: int64
                  minimum: 0
                cordon:
                  description: Whether a node is cordoned while it upgrades. The default is true.
                  type: boolean
                drain:
                  description: If set, each node is drained first, as by kubectl drain.
                  type: object
                  properties:
                    timeout: { description: In nanoseconds., type: integer, format: int64 }
                    gracePeriod: { description: In seconds., type: integer }
                    deleteLocalData: { type: boolean }
                    deleteEmptydirData: { type: boolean }
                    ignoreDaemonSets: { type: boolean }
                    force: { type: boolean }
                    disableEviction: { type: boolean }
                    skipWaitForDeleteTimeout: { description: In seconds., type: integer }
                    podSelector: *selector
                prepare: &container
                  type: object
                  properties:
                    image: { type: string }
                    command: *words
                    args: *words
                    envs: &mappings
                      type: array
                      items: &mapping { type: object, x-kubernetes-preserve-unknown-fields: true }
                    envFrom: *mappings
                    volumes: *mappings
                    securityContext: *mapping
                upgradeContainer: *container
                clusterTargets:
                  description: Fleet targets. Leave it out in fleet-local, which always targets the local cluster.
                  type: array
                  items: *mapping
                clusterRolloutStrategy:
                  description: A Fleet rollout strategy.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              description: The status of the Fleet Bundle, with the conditions Defined and Ready.
              type: object
              x-kubernetes-preserve-unknown-fields: true
