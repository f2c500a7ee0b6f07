# A Job that takes its ConfigMap along to the worker. The manager must run with --copy-dependencies.
apiVersion: v1
kind: ConfigMap
metadata:
  name: report-settings
data:
  REGION: north
---
apiVersion: batch/v1
kind: Job
metadata:
  name: report
  labels:
    kueue.x-k8s.io/queue-name: batch
  annotations:
    davit.dev/copy-dependencies: "true"
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: report
        image: busybox
        command: [sh, -c, "echo reporting on $REGION"]
        envFrom:
        - configMapRef: {name: report-settings}
        resources:
          requests: {cpu: 100m}
