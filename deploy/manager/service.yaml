apiVersion: v1
kind: Service
metadata:
  name: davit-manager
  namespace: davit-system
  labels:
    app.kubernetes.io/name: davit-manager
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: davit-manager
  ports:
    - {name: https, port: 443, targetPort: https}
