apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: davit-manager
  namespace: davit-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: davit-manager
