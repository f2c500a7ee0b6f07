# For a topology in queues without workers. The manager then chooses among its own cluster's nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-manager-local-topology
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: davit-manager-local-topology
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-manager-local-topology}
subjects:
  - {kind: ServiceAccount, name: davit-manager, namespace: davit-system}
