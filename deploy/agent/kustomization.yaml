# Everything on a worker: the agent, and the account that the manager uses there.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - agent-rbac.yaml
  - dispatcher-rbac.yaml
  - deployment.yaml
