# Two pods of 8 GPUs that must share a rack, and run until deleted. See docs/tasks/keep-a-job-in-one-rack.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: close-knit
  labels:
    kueue.x-k8s.io/queue-name: racked
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      annotations:
        kueue.x-k8s.io/podset-required-topology: example.com/rack
        simulated.davit.dev/seconds: inf # For the demo's simulated nodes only.
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: example.com/trainer:1
        resources:
          limits: {nvidia.com/gpu: 8}
