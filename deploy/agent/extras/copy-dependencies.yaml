# For --copy-dependencies: the manager may keep what their pods name beside its copies.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-dispatcher-copy-dependencies
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts, services]
    verbs: [get, list, create, update, delete]
  # An account is not copied to where a binding would give it rights.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings, rolebindings]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: davit-dispatcher-copy-dependencies
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-dispatcher-copy-dependencies}
subjects:
  - {kind: ServiceAccount, name: davit-dispatcher, namespace: davit-system}
