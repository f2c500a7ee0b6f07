# The manager adds the conversion webhook, and nothing else, so these files never differ from the cluster. Until then
# the API server only relabels an object, so each version has room for the other's fields.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterqueues.kueue.x-k8s.io
  labels: {app.kubernetes.io/part-of: davit}
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: ClusterQueue
    plural: clusterqueues
    shortNames: [cq]
  versions:
  - name: v1beta2
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Cohort, type: string, jsonPath: .spec.cohortName}
    - {name: Strategy, type: string, jsonPath: .spec.queueingStrategy, priority: 1}
    - {name: Pending Workloads, type: integer, jsonPath: .status.pendingWorkloads}
    - {name: Admitted Workloads, type: integer, jsonPath: .status.admittedWorkloads}
    - {name: Active, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].reason'}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].message', priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: A pool of quota, and the rules by which jobs get it.
        type: object
        properties:
          spec:
            type: object
            properties:
              resourceGroups: &resourceGroups
                description: Quota. A pod set gets one flavor for all the resources of a group.
                type: array
                maxItems: 16
                items:
                  type: object
                  required: [coveredResources, flavors]
                  properties:
                    coveredResources: {type: array, minItems: 1, maxItems: 64, items: {type: string}}
                    flavors:
                      description: Tried in this order.
                      type: array
                      minItems: 1
                      maxItems: 64
                      items:
                        type: object
                        required: [name, resources]
                        properties:
                          name: {type: string, description: A ResourceFlavor.}
                          resources:
                            description: One entry for each covered resource, in the same order.
                            type: array
                            minItems: 1
                            maxItems: 64
                            items:
                              type: object
                              required: [name, nominalQuota]
                              properties:
                                name: {type: string}
                                nominalQuota: {x-kubernetes-int-or-string: true, description: What it owns.}
                                borrowingLimit: {x-kubernetes-int-or-string: true, description: The most it borrows.}
                                lendingLimit: {x-kubernetes-int-or-string: true, description: The most it lends.}
              cohortName: {type: string, description: The cohort in which it lends and borrows.}
              namespaceSelector: &namespaceSelector
                description: The namespaces that it admits jobs from. Absent matches none and {} matches all.
                type: object
                x-kubernetes-map-type: atomic
                properties:
                  matchLabels: {type: object, additionalProperties: {type: string}}
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      required: [key, operator]
                      properties:
                        key: {type: string}
                        operator: {type: string}
                        values: {type: array, items: {type: string}}
              queueingStrategy: &queueingStrategy
                description: With StrictFIFO a job that does not fit blocks those behind it.
                type: string
                enum: [BestEffortFIFO, StrictFIFO]
                default: BestEffortFIFO
              flavorFungibility:
                description: Whether to look at later flavors before borrowing or preempting in this one.
                type: object
                default: {}
                properties:
                  whenCanBorrow: {type: string, enum: [MayStopSearch, TryNextFlavor], default: MayStopSearch}
                  whenCanPreempt: {type: string, enum: [MayStopSearch, TryNextFlavor], default: TryNextFlavor}
                  preference: &preference {type: string, enum: [BorrowingOverPreemption, PreemptionOverBorrowing]}
              preemption: &preemption
                description: Whom a waiting job of this queue may evict.
                type: object
                default: {}
                properties:
                  withinClusterQueue:
                    type: string
                    enum: [Never, LowerPriority, LowerOrNewerEqualPriority]
                    default: Never
                  reclaimWithinCohort: {type: string, enum: [Never, LowerPriority, Any], default: Never}
                  borrowWithinCohort:
                    type: object
                    default: {}
                    properties:
                      policy: {type: string, enum: [Never, LowerPriority], default: Never}
                      maxPriorityThreshold: {type: integer, format: int32}
              admissionChecksStrategy: &admissionChecksStrategy
                description: The checks a job must pass. A MultiKueue check sends jobs to workers.
                type: object
                properties:
                  admissionChecks:
                    type: array
                    maxItems: 64
                    items:
                      type: object
                      required: [name]
                      properties:
                        name: {type: string}
                        onFlavors: {type: array, maxItems: 64, items: {type: string}, description: Absent means all.}
              stopPolicy: &stopPolicy
                description: Hold admits nothing new. HoldAndDrain also evicts what runs.
                type: string
                enum: [None, Hold, HoldAndDrain]
                default: None
              fairSharing: &fairSharing
                type: object
                properties:
                  weight: {x-kubernetes-int-or-string: true, default: 1, description: Its claim on what the cohort lends.}
              admissionScope: &admissionScope
                type: object
                properties:
                  admissionMode:
                    type: string
                    description: With UsageBasedAdmissionFairSharing, the LocalQueue that has used least goes first.
              concurrentAdmissionPolicy: &unimplemented
                description: Stored without effect.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              cohort:
                description: Only for v1beta1. Use cohortName.
                type: string
                x-kubernetes-validations: [{rule: "false", message: "unknown field in v1beta2; use cohortName"}]
              admissionChecks:
                description: Only for v1beta1. Use admissionChecksStrategy.
                type: array
                items: {type: string}
                x-kubernetes-validations:
                - {rule: "false", message: "unknown field in v1beta2; use admissionChecksStrategy"}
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
                          borrowed: {x-kubernetes-int-or-string: true}
              flavorsUsage: *usage
              fairSharing:
                type: object
                properties:
                  weightedShare: {type: integer, format: int64, description: The lower the sooner it is served.}
  - name: v1beta1
    served: true
    storage: false
    deprecated: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Cohort, type: string, jsonPath: .spec.cohort}
    - {name: Strategy, type: string, jsonPath: .spec.queueingStrategy, priority: 1}
    - {name: Pending Workloads, type: integer, jsonPath: .status.pendingWorkloads}
    - {name: Admitted Workloads, type: integer, jsonPath: .status.admittedWorkloads}
    - {name: Active, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].reason'}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].message', priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              cohort: {type: string}
              admissionChecks: {type: array, items: {type: string}}
              flavorFungibility:
                type: object
                default: {}
                properties:
                  whenCanBorrow: {type: string, enum: [MayStopSearch, TryNextFlavor, Borrow], default: MayStopSearch}
                  whenCanPreempt: {type: string, enum: [MayStopSearch, TryNextFlavor, Preempt], default: TryNextFlavor}
                  preference: *preference
              resourceGroups: *resourceGroups
              namespaceSelector: *namespaceSelector
              queueingStrategy: *queueingStrategy
              preemption: *preemption
              admissionChecksStrategy: *admissionChecksStrategy
              stopPolicy: *stopPolicy
              fairSharing: *fairSharing
              admissionScope: *admissionScope
              concurrentAdmissionPolicy: *unimplemented
              cohortName: {type: string, description: Only for v1beta2. Use cohort.}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
