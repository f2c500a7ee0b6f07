# A Job of 8 GPUs that runs until it is deleted. See docs/tasks/maintain-a-worker.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: long-run
  labels:
    kueue.x-k8s.io/queue-name: gpus
spec:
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
