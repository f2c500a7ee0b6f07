# 40 trials of 8 GPUs each, on every worker that has room. See docs/tasks/run-a-sweep.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: trials
  labels:
    kueue.x-k8s.io/queue-name: gpus
  annotations:
    davit.dev/split: indexes
spec:
  completionMode: Indexed
  completions: 40
  parallelism: 8
  backoffLimitPerIndex: 0
  template:
    metadata:
      annotations: # For the demo's simulated nodes only.
        simulated.davit.dev/seconds: inf
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: example.com/trainer:1
        command: [sh, -c, 'train --trial=$JOB_COMPLETION_INDEX']
        resources:
          limits: {nvidia.com/gpu: 8}
