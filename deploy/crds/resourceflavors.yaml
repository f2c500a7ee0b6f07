apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourceflavors.kueue.x-k8s.io
  labels: {app.kubernetes.io/part-of: davit}
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: ResourceFlavor
    plural: resourceflavors
    shortNames: [flavor, flavors, rf]
  versions:
  - name: v1beta2
    served: true
    storage: true
    additionalPrinterColumns: &columns
    - {name: Node Labels, type: string, jsonPath: .spec.nodeLabels}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: &schema
      openAPIV3Schema:
        description: A kind of node that quota is given for.
        type: object
        properties:
          spec:
            type: object
            properties:
              nodeLabels:
                description: Added to the node selector of the pods that get this flavor.
                type: object
                maxProperties: 8
                additionalProperties: {type: string}
              nodeTaints:
                description: A pod gets this flavor only if it, or the flavor, tolerates these.
                type: array
                maxItems: 8
                items:
                  type: object
                  required: [key, effect]
                  properties:
                    key: {type: string}
                    value: {type: string}
                    effect: {type: string, enum: [NoSchedule, PreferNoSchedule, NoExecute]}
                    timeAdded: {type: string, format: date-time}
              tolerations:
                description: Added to the pods that get this flavor.
                type: array
                maxItems: 8
                items:
                  type: object
                  properties:
                    key: {type: string}
                    operator: {type: string}
                    value: {type: string}
                    effect: {type: string}
                    tolerationSeconds: {type: integer, format: int64}
              topologyName: {type: string, description: The Topology by whose levels pods are placed on these nodes.}
  - name: v1beta1
    served: true
    storage: false
    deprecated: true
    additionalPrinterColumns: *columns
    schema: *schema
