# A Job whose one pod asks for more GPUs than any node has. See docs/tasks/run-a-job.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: too-big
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
          limits: {nvidia.com/gpu: 12}
