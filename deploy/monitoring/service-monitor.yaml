# For the Prometheus Operator. The manager's authority is its own and rotates, so its certificate is not verified.
# Prometheus therefore sends the token of an account that may read /metrics and nothing else, not its own.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: davit-metrics-reader
  namespace: davit-system
---
apiVersion: v1
kind: Secret
metadata:
  name: davit-metrics-reader-token
  namespace: davit-system
  annotations:
    kubernetes.io/service-account.name: davit-metrics-reader
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: davit-metrics-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-metrics-reader}
subjects:
  - {kind: ServiceAccount, name: davit-metrics-reader, namespace: davit-system}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: davit-manager
  namespace: davit-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: davit-manager
  endpoints:
    - port: https
      scheme: https
      # A series' namespace is its queue's, not the manager's.
      honorLabels: true
      tlsConfig: {insecureSkipVerify: true}
      authorization:
        credentials: {name: davit-metrics-reader-token, key: token}
