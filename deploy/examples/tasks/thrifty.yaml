# Two pods of 8 GPUs that run until deleted. See docs/tasks/use-the-cloud-last.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: first
  labels:
    kueue.x-k8s.io/queue-name: cheapest-first
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      annotations:
        simulated.davit.dev/seconds: inf # For the demo's simulated nodes only.
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: example.com/trainer:1
        resources:
          limits: {nvidia.com/gpu: 8}
