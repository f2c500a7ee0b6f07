# 40 GPUs in three parts of 16, 12 and 12. Two parts are enough to start, and to complete.
apiVersion: training.volcano.sh/v1alpha1
kind: HyperJob
metadata:
  name: rollouts
  labels:
    kueue.x-k8s.io/queue-name: batch
  annotations:
    davit.dev/once-tasks: collector
spec:
  minAvailable: 2
  plugins:
    env: []
  replicatedJobs:
  - name: actors
    replicas: 3
    splitPolicy: {mode: static, accelerators: 40, acceleratorType: nvidia.com/gpu}
    templateSpec:
      tasks:
      - name: collector
        replicas: 1
        template:
          spec:
            containers:
            - name: collector
              image: example.com/collector:1
              resources:
                requests: {cpu: 2}
      - name: actor
        replicas: 1
        template:
          spec:
            containers:
            - name: actor
              image: example.com/actor:1
              resources:
                limits: {nvidia.com/gpu: 4}
