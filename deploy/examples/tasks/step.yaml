# One step of a pipeline, as its engine would submit it. See docs/tasks/run-a-pipeline.md.
apiVersion: v1
kind: Pod
metadata:
  name: prepare
  labels:
    kueue.x-k8s.io/queue-name: gpus
  annotations:
    # For the demo's simulated nodes only.
    simulated.davit.dev/exit-code: "3"
    simulated.davit.dev/log: "no such data set\n"
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: example.com/pipeline:1
    resources:
      limits: {nvidia.com/gpu: 1}
