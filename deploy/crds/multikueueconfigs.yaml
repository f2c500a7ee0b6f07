apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: multikueueconfigs.kueue.x-k8s.io
  labels: {app.kubernetes.io/part-of: davit}
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: MultiKueueConfig
    plural: multikueueconfigs
    shortNames: [mkconf]
  versions:
  - name: v1beta2
    served: true
    storage: true
    additionalPrinterColumns: &columns
    - {name: Clusters, type: string, jsonPath: .spec.clusters}
    - {name: Placement, type: string, jsonPath: '.metadata.annotations.davit\.dev/placement'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: &schema
      openAPIV3Schema:
        description: The workers that a queue may send jobs to.
        type: object
        properties:
          spec:
            type: object
            required: [clusters]
            properties:
              clusters:
                description: Names of MultiKueueClusters, most preferred first.
                type: array
                minItems: 1
                maxItems: 256
                x-kubernetes-list-type: atomic
                items: {type: string}
              quotaManagement: {type: string, enum: [Manual, Automated], description: Automated has no effect.}
  - name: v1beta1
    served: true
    storage: false
    deprecated: true
    additionalPrinterColumns: *columns
    schema: *schema
