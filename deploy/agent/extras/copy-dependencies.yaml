# For --copy-dependencies: the manager may keep ConfigMaps and Secrets beside its copies.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-dispatcher-copy-dependencies
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: davit-dispatcher-copy-dependencies
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-dispatcher-copy-dependencies}
subjects:
  - {kind: ServiceAccount, name: davit-dispatcher, namespace: davit-system}
