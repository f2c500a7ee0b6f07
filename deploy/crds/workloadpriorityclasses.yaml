apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadpriorityclasses.kueue.x-k8s.io
  labels: {app.kubernetes.io/part-of: davit}
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: WorkloadPriorityClass
    plural: workloadpriorityclasses
    shortNames: [wpc]
  versions:
  - name: v1beta2
    served: true
    storage: true
    additionalPrinterColumns: &columns
    - {name: Value, type: integer, jsonPath: .value}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: &schema
      openAPIV3Schema:
        description: A job's priority in its queue, apart from that of its pods.
        type: object
        required: [value]
        properties:
          value: {type: integer, format: int32, description: Higher goes first. A change reaches existing Workloads.}
          description: {type: string}
  - name: v1beta1
    served: true
    storage: false
    deprecated: true
    additionalPrinterColumns: *columns
    schema: *schema
