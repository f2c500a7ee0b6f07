# A model server that shares the queue with training. See docs/tasks/serve-a-model.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
  labels:
    kueue.x-k8s.io/queue-name: gpus
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1} # An update then needs no spare quota.
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels: {app: chat}
      annotations: # For the demo's simulated nodes only.
        simulated.davit.dev/seconds: inf
    spec:
      containers:
      - name: main
        image: example.com/chat:1
        resources:
          limits: {nvidia.com/gpu: 8}
