# The manager in Kueue's namespace, with Kueue's CRDs and a copy of its configuration: see docs/migrating.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kueue-system
resources:
  - ../manager
patches:
  # Else deleting these objects would take Kueue's namespace along.
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: Namespace
      metadata: {name: davit-system}
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --config=/etc/davit/config.yaml}
      - {op: add, path: /spec/template/spec/containers/0/volumeMounts, value: [{name: config, mountPath: /etc/davit}]}
      - {op: add, path: /spec/template/spec/volumes, value: [{name: config, configMap: {name: davit-config}}]}
