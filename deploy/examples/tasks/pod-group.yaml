# Two Pods that start together, on one worker. See docs/tasks/run-a-pipeline.md.
apiVersion: v1
kind: Pod
metadata:
  name: train-0
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/pod-group-name: train
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "2"
    kueue.x-k8s.io/retriable-in-group: "false"
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: example.com/pipeline:1
    resources:
      limits: {nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Pod
metadata:
  name: train-1
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/pod-group-name: train
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "2"
    kueue.x-k8s.io/retriable-in-group: "false"
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: example.com/pipeline:1
    resources:
      limits: {nvidia.com/gpu: 8}
