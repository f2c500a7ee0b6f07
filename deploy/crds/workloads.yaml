# Dispatch is bound by writes of this kind, and the API server walks the schema on each of them. So the schema is
# almost empty, and the manager's webhook does the checking and defaulting.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloads.kueue.x-k8s.io
  labels: {app.kubernetes.io/part-of: davit}
spec:
  group: kueue.x-k8s.io
  scope: Namespaced
  names:
    kind: Workload
    plural: workloads
    shortNames: [kwl, kueueworkload, kueueworkloads]
  versions:
  - name: v1beta2
    served: true
    storage: true
    subresources: {status: {}}
    selectableFields:
    - jsonPath: .status.admission.clusterQueue
    additionalPrinterColumns:
    - {name: Queue, type: string, jsonPath: .spec.queueName}
    - {name: Reserved in, type: string, jsonPath: .status.admission.clusterQueue}
    - {name: Cluster, type: string, jsonPath: .status.clusterName}
    - {name: Admitted, type: string, jsonPath: '.status.conditions[?(@.type=="Admitted")].status'}
    - {name: Finished, type: string, jsonPath: '.status.conditions[?(@.type=="Finished")].status'}
    - {name: Priority, type: integer, jsonPath: .spec.priority, priority: 1}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="QuotaReserved")].message', priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: One job's claim on quota and room.
        type: object
        properties:
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              queueName: {type: string, description: A LocalQueue of the same namespace.}
              active: {type: boolean, description: False evicts it and keeps it out of the queue.}
              priority: {type: integer, format: int32}
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              clusterName: {type: string, description: The worker that holds its copy.}
              admission:
                description: The quota that it holds.
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  clusterQueue: {type: string}
              # These two lists are keyed, so that another controller can apply its own entry and leave the rest.
              conditions:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  x-kubernetes-map-type: atomic
                  x-kubernetes-preserve-unknown-fields: true
                  required: [type]
                  properties:
                    type: {type: string}
              admissionChecks:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  required: [name]
                  properties:
                    name: {type: string}
