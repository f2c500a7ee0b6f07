apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: topologies.kueue.x-k8s.io
  labels: {app.kubernetes.io/part-of: davit}
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: Topology
    plural: topologies
    shortNames: [topo]
  versions:
  - name: v1beta2
    served: true
    storage: true
    additionalPrinterColumns: &columns
    - {name: Levels, type: string, jsonPath: .spec.levels}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: &schema
      openAPIV3Schema:
        description: The node labels that say where a node stands, such as its block and its rack.
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [levels]
            properties:
              levels:
                description: The widest first. Only the last may be kubernetes.io/hostname.
                type: array
                minItems: 1
                maxItems: 16
                x-kubernetes-list-type: atomic
                items:
                  type: object
                  required: [nodeLabel]
                  properties:
                    nodeLabel: {type: string, minLength: 1, maxLength: 316}
  - name: v1beta1
    served: true
    storage: false
    deprecated: true
    additionalPrinterColumns: *columns
    schema: *schema
