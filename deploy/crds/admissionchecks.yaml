apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: admissionchecks.kueue.x-k8s.io
  labels: {app.kubernetes.io/part-of: davit}
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: AdmissionCheck
    plural: admissionchecks
    shortNames: [ac]
  versions:
  - name: v1beta2
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns: &columns
    - {name: Controller, type: string, jsonPath: .spec.controllerName}
    - {name: Active, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].reason'}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].message', priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: Something a job must pass after it gets quota and before it starts.
        type: object
        properties:
          spec:
            type: object
            required: [controllerName]
            properties:
              controllerName: &controllerName
                description: Who answers the check. Davit answers kueue.x-k8s.io/multikueue.
                type: string
                x-kubernetes-validations:
                - {rule: self == oldSelf, message: cannot change; create another AdmissionCheck}
              parameters: &parameters
                description: For kueue.x-k8s.io/multikueue, a MultiKueueConfig.
                type: object
                required: [apiGroup, kind, name]
                properties:
                  apiGroup: {type: string}
                  kind: {type: string}
                  name: {type: string}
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
            required: [controllerName]
            properties:
              controllerName: *controllerName
              parameters: *parameters
              retryDelayMinutes: {type: integer, format: int64, description: Has no effect.}
          status: *status
