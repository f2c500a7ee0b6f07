apiVersion: apps/v1
kind: Deployment
metadata:
  name: davit-manager
  namespace: davit-system
  labels:
    app.kubernetes.io/name: davit-manager
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: davit-manager
  template:
    metadata:
      labels:
        app.kubernetes.io/name: davit-manager
    spec:
      serviceAccountName: davit-manager
      securityContext:
        # The image names the user, and OpenShift chooses its own.
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: davit-manager
      containers:
        - name: manager
          image: localhost/davit:0.1.0
          command: [davit-manager]
          args:
            - --namespace=$(POD_NAMESPACE)
            - --listen=:8443
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}
            - name: POD_IP
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIP}}
          ports:
            - {name: https, containerPort: 8443}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
