# Two Jobs of 16 GPUs that run until they are deleted. See docs/tasks/share-gpus.md.
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata:
  name: important
value: 1000
---
apiVersion: batch/v1
kind: Job
metadata:
  name: vision-1
  labels:
    kueue.x-k8s.io/queue-name: vision
    kueue.x-k8s.io/priority-class: important
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations: # For the demo's simulated nodes only.
        simulated.davit.dev/seconds: inf
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: example.com/trainer:1
        resources:
          limits: {nvidia.com/gpu: 8}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: vision-2
  labels:
    kueue.x-k8s.io/queue-name: vision
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations: # For the demo's simulated nodes only.
        simulated.davit.dev/seconds: inf
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: example.com/trainer:1
        resources:
          limits: {nvidia.com/gpu: 8}
