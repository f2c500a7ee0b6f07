# For kubectl davit exec, cp and port-forward. The manager uses these only on the Pods of a job, for a user who has
# the same right in that namespace of the manager cluster. A WebSocket needs get, and SPDY create.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-dispatcher-exec
rules:
  - apiGroups: [""]
    resources: [pods/exec, pods/portforward]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: davit-dispatcher-exec
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-dispatcher-exec}
subjects:
  - {kind: ServiceAccount, name: davit-dispatcher, namespace: davit-system}
