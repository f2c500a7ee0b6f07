# For a manager that runs outside its cluster: the read API is reached through a Service that it writes.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: davit-manager-outside-cluster
  namespace: davit-system
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: davit-manager-outside-cluster
  namespace: davit-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: davit-manager-outside-cluster}
subjects:
  - {kind: ServiceAccount, name: davit-manager, namespace: davit-system}
