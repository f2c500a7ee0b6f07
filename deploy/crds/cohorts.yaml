apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cohorts.kueue.x-k8s.io
  labels: {app.kubernetes.io/part-of: davit}
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: Cohort
    plural: cohorts
    shortNames: [co]
  versions:
  - name: v1beta2
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns: &columns
    - {name: Parent, type: string, jsonPath: .spec.parentName}
    - {name: Active, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].reason'}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].message', priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: Queues and cohorts that lend each other unused quota.
        type: object
        properties:
          spec: &spec
            type: object
            properties:
              parentName: {type: string, description: The cohort above it.}
              resourceGroups:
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
              fairSharing:
                type: object
                properties:
                  weight: {x-kubernetes-int-or-string: true, default: 1, description: Its claim on what the parent lends.}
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
              fairSharing:
                type: object
                properties:
                  weightedShare: {type: integer, format: int64, description: The lower the sooner it is served.}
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
