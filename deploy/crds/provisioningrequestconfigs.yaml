apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioningrequestconfigs.kueue.x-k8s.io
  labels: {app.kubernetes.io/part-of: davit}
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: ProvisioningRequestConfig
    plural: provisioningrequestconfigs
    shortNames: [prc]
  versions:
  - name: v1beta2
    served: true
    storage: true
    additionalPrinterColumns: &columns
    - {name: Class, type: string, jsonPath: .spec.provisioningClassName}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema: &schema
      openAPIV3Schema:
        description: How an AdmissionCheck asks an autoscaler for a job's nodes.
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [provisioningClassName]
            properties:
              provisioningClassName:
                description: One that the autoscaler knows, such as best-effort-atomic-scale-up.autoscaling.x-k8s.io.
                type: string
                maxLength: 253
                pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
              parameters:
                description: For that class. A job's annotation provreq.kueue.x-k8s.io/NAME overrides one.
                type: object
                maxProperties: 100
                additionalProperties: {type: string, maxLength: 255}
              managedResources:
                description: Nodes are asked for only for pod sets that use one of these. Empty means all sets.
                type: array
                maxItems: 100
                x-kubernetes-list-type: set
                items: {type: string}
              podSetMergePolicy:
                description: Which pod sets share one entry of a request.
                type: string
                enum: [IdenticalPodTemplates, IdenticalWorkloadSchedulingRequirements]
              podSetUpdates:
                type: object
                properties:
                  nodeSelector:
                    description: Node labels that the pods must match, with values from the request's status.
                    type: array
                    maxItems: 8
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys: [key]
                    items:
                      type: object
                      required: [key, valueFromProvisioningClassDetail]
                      properties:
                        key:
                          type: string
                          maxLength: 317
                          pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$'
                        valueFromProvisioningClassDetail: {type: string, minLength: 1, maxLength: 32768}
              retryStrategy:
                description: The wait after a failed request doubles from the base to the maximum.
                type: object
                default: {}
                properties:
                  backoffLimitCount: {type: integer, format: int32, minimum: 0, default: 3}
                  backoffBaseSeconds: {type: integer, format: int32, minimum: 0, default: 60}
                  backoffMaxSeconds: {type: integer, format: int32, minimum: 0, default: 1800}
  - name: v1beta1
    served: true
    storage: false
    deprecated: true
    additionalPrinterColumns: *columns
    schema: *schema
