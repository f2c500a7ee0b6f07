# Each version has room for the other's fields; clusterqueues.yaml says why.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: multikueueclusters.kueue.x-k8s.io
  labels: {app.kubernetes.io/part-of: davit}
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: MultiKueueCluster
    plural: multikueueclusters
    shortNames: [mkc]
  versions:
  - name: v1beta2
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns: &columns
    - {name: Connected, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].reason'}
    - {name: State, type: string, jsonPath: '.metadata.annotations.davit\.dev/state'}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].message', priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: A worker cluster.
        type: object
        properties:
          spec:
            type: object
            required: [clusterSource]
            properties:
              clusterSource: &clusterSource
                type: object
                description: How to reach it. Give exactly one of the two.
                properties:
                  kubeConfig: &kubeConfig
                    type: object
                    required: [location]
                    properties:
                      locationType: {type: string, enum: [Secret, Path], default: Secret}
                      location:
                        description: A Secret in the manager's namespace with the key kubeconfig, or a file.
                        type: string
                  clusterProfileRef: &clusterProfileRef
                    type: object
                    required: [name]
                    properties:
                      name: {type: string, description: A ClusterProfile in the manager's namespace.}
              kubeConfig: &old
                description: Only for v1beta1. Use clusterSource.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations: [{rule: "false", message: "unknown field in v1beta2; use clusterSource"}]
              clusterProfileRef: *old
          status: &status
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
          spec:
            type: object
            properties:
              kubeConfig: *kubeConfig
              clusterProfileRef: *clusterProfileRef
              clusterSource: *clusterSource
          status: *status
