# For a worker that runs Kueue.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-agent-kueue
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: davit-agent-kueue
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-agent-kueue}
subjects:
  - {kind: ServiceAccount, name: davit-agent, namespace: davit-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-dispatcher-kueue
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/status]
    verbs: [get, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: davit-dispatcher-kueue
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-dispatcher-kueue}
subjects:
  - {kind: ServiceAccount, name: davit-dispatcher, namespace: davit-system}
