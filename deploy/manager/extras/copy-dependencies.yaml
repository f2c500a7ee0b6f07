# For --copy-dependencies: the manager may read any ConfigMap, Secret, ServiceAccount or Service by name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-manager-copy-dependencies
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets, serviceaccounts, services]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: davit-manager-copy-dependencies
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-manager-copy-dependencies}
subjects:
  - {kind: ServiceAccount, name: davit-manager, namespace: davit-system}
