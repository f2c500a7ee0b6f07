apiVersion: apps/v1
kind: Deployment
metadata:
  name: davit-agent
  namespace: davit-system
  labels:
    app.kubernetes.io/name: davit-agent
spec:
  replicas: 1
  # One agent speaks for a cluster. The manager observes the cluster itself in the gap.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: davit-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: davit-agent
    spec:
      serviceAccountName: davit-agent
      securityContext:
        # The image names the user, and OpenShift chooses its own.
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: localhost/davit:0.1.0
          command: [davit-agent]
          args:
            - --namespace=$(POD_NAMESPACE)
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}
          resources:
            requests: {cpu: 50m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
