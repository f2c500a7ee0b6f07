apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hyperjobs.training.volcano.sh
  labels: {app.kubernetes.io/part-of: davit}
spec:
  group: training.volcano.sh
  scope: Namespaced
  names:
    kind: HyperJob
    plural: hyperjobs
    shortNames: [hj]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: State, type: string, jsonPath: .status.summary.phase}
    - {name: Parts, type: integer, jsonPath: .status.splitCount}
    - {name: Running Pods, type: integer, jsonPath: .status.summary.runningPods}
    - {name: Queue, type: string, jsonPath: '.metadata.labels.kueue\.x-k8s\.io/queue-name', priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: A job that is cut into parts, which run on several clusters under one status.
        type: object
        properties:
          spec:
            type: object
            properties:
              minAvailable:
                description: How many parts must start together, and complete. All of them if absent.
                type: integer
                format: int32
              maxDomains:
                description: The most clusters that the parts may use.
                type: integer
                format: int32
              plugins:
                description: Arguments by plugin, env or pytorch. They tell each pod about the other parts.
                type: object
                additionalProperties: {type: array, items: {type: string}}
              replicatedJobs:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  required: [name, templateSpec]
                  properties:
                    name: {type: string}
                    replicas:
                      description: How many parts to make, unless the split is automatic.
                      type: integer
                      format: int32
                      default: 1
                    clusterNames:
                      description: Only these workers.
                      type: array
                      items: {type: string}
                    splitPolicy:
                      description: Shares a total of accelerators among the parts.
                      type: object
                      properties:
                        mode:
                          description: static makes `replicas` parts; auto uses the fewest workers with room.
                          type: string
                          enum: [static, auto]
                        accelerators:
                          description: The total over all parts. The template's times `replicas` if absent.
                          type: integer
                        acceleratorType:
                          description: The resource, such as nvidia.com/gpu.
                          type: string
                    templateSpec:
                      description: The spec of a Volcano Job.
                      type: object
                      properties:
                        minAvailable: &count {type: integer, format: int32}
                        minSuccess: *count
                        maxRetry: *count
                        ttlSecondsAfterFinished: *count
                        schedulerName: {type: string}
                        priorityClassName: {type: string}
                        queue: {type: string}
                        runningEstimate: {type: string}
                        plugins:
                          type: object
                          additionalProperties: {type: array, items: {type: string}}
                        networkTopology: &open {type: object, x-kubernetes-preserve-unknown-fields: true}
                        policies: {type: array, items: *open}
                        volumes: {type: array, items: *open}
                        tasks:
                          type: array
                          items:
                            type: object
                            properties:
                              name: {type: string}
                              replicas: *count
                              minAvailable: *count
                              maxRetry: *count
                              topologyPolicy: {type: string}
                              partitionPolicy: *open
                              policies: {type: array, items: *open}
                              dependsOn:
                                type: object
                                properties:
                                  name: {type: array, items: {type: string}}
                                  iteration: {type: string}
                              template: *open
          status:
            type: object
            properties:
              observedGeneration: {type: integer, format: int64}
              splitCount:
                description: How many parts there are. An automatic split counts once it is made.
                type: integer
                format: int32
              summary:
                description: For kubectl's columns.
                type: object
                properties:
                  phase: {type: string}
                  runningPods: *count
              replicatedJobsStatus:
                description: Each part's state, and counts of pods.
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  required: [name]
                  properties:
                    name: {type: string}
                    pending: *count
                    running: *count
                    succeeded: *count
                    failed: *count
                    terminating: *count
                    unknown: *count
                    jobStates:
                      type: object
                      additionalProperties:
                        type: object
                        properties:
                          phase: {type: string}
                          reason: {type: string}
                          message: {type: string}
                          lastTransitionTime: {type: string, format: date-time}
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
