# A trainer that keeps its checkpoints on a claim. See docs/tasks/resume-training.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: training
  labels:
    kueue.x-k8s.io/queue-name: gpus
spec:
  template:
    metadata:
      annotations: # For the demo's simulated nodes only.
        simulated.davit.dev/seconds: inf
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 120 # Time to save a checkpoint.
      containers:
      - name: main
        image: example.com/trainer:1
        args: [--resume-from=/checkpoints, --run-name=training-$(DAVIT_ATTEMPT)]
        resources:
          limits: {nvidia.com/gpu: 8}
        volumeMounts:
        - {name: checkpoints, mountPath: /checkpoints}
      volumes:
      - name: checkpoints
        persistentVolumeClaim: {claimName: checkpoints}
