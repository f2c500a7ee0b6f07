# A Job of 16 GPUs that runs until it is deleted. See docs/tasks/share-gpus.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: speech-1
  labels:
    kueue.x-k8s.io/queue-name: speech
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
