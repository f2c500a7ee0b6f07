# A Job that runs out of memory. See docs/tasks/run-a-job.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: crash
  labels:
    kueue.x-k8s.io/queue-name: gpus
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations: # For the demo's simulated nodes only.
        simulated.davit.dev/exit-code: "137"
        simulated.davit.dev/reason: OOMKilled
        simulated.davit.dev/log: "loading the whole data set into memory\n"
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: example.com/trainer:1
        resources:
          limits: {nvidia.com/gpu: 1}
