# The manager. Apply ../crds first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - user-roles.yaml
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
  - webhooks.yaml
