apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localqueues.kueue.x-k8s.io
  labels: {app.kubernetes.io/part-of: davit}
spec:
  group: kueue.x-k8s.io
  scope: Namespaced
  names:
    kind: LocalQueue
    plural: localqueues
    shortNames: [queue, queues, lq]
  versions:
  - name: v1beta2
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns: &columns
    - {name: ClusterQueue, type: string, jsonPath: .spec.clusterQueue}
    - {name: Pending Workloads, type: integer, jsonPath: .status.pendingWorkloads}
    - {name: Admitted Workloads, type: integer, jsonPath: .status.admittedWorkloads}
    - {name: Active, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].reason'}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].message', priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: A namespace's way into a ClusterQueue.
        type: object
        properties:
          spec: &spec
            type: object
            properties:
              clusterQueue:
                type: string
                x-kubernetes-validations:
                - {rule: self == oldSelf, message: cannot change; create another LocalQueue}
              stopPolicy:
                description: Hold admits nothing new. HoldAndDrain also evicts what runs.
                type: string
                enum: [None, Hold, HoldAndDrain]
                default: None
              fairSharing:
                type: object
                properties:
                  weight: {x-kubernetes-int-or-string: true, default: 1, description: Its usage is divided by this.}
          status:
            type: object
            properties:
              conditions:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  required: [type, status]
                  properties:
                    type: {type: string}
                    status: {type: string, enum: ["True", "False", Unknown]}
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: {type: string, format: date-time}
                    observedGeneration: {type: integer, format: int64}
              pendingWorkloads: {type: integer, format: int32, description: Waiting for quota or room.}
              reservingWorkloads: {type: integer, format: int32, description: Holding quota.}
              admittedWorkloads: {type: integer, format: int32, description: Holding quota with every check passed.}
              flavorsReservation: &usage
                description: Amounts for each flavor and resource.
                type: array
                items:
                  type: object
                  properties:
                    name: {type: string}
                    resources:
                      type: array
                      items:
                        type: object
                        properties:
                          name: {type: string}
                          total: {x-kubernetes-int-or-string: true}
              flavorsUsage: *usage
              fairSharing: {type: object, x-kubernetes-preserve-unknown-fields: true}
  - name: v1beta1
    served: true
    storage: false
    deprecated: true
    subresources: {status: {}}
    additionalPrinterColumns: *columns
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: *spec
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
