# A Job whose image cannot be pulled. See docs/tasks/run-a-job.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: bad-image
  labels:
    kueue.x-k8s.io/queue-name: gpus
spec:
  template:
    metadata:
      annotations: # For the demo's simulated nodes only.
        simulated.davit.dev/waiting: ImagePullBackOff
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: example.com/trainer:typo
        resources:
          limits: {nvidia.com/gpu: 1}
