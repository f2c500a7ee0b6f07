# 200 GPUs on the fewest workers that have room for them, and on three at most.
apiVersion: training.volcano.sh/v1alpha1
kind: HyperJob
metadata:
  name: pretrain
  labels:
    kueue.x-k8s.io/queue-name: batch
spec:
  maxDomains: 3
  plugins:
    env: []
    # Needs the headless Service "ranks" on each worker, and DNS between them: see docs/hyperjob.md.
    pytorch: ["--rdzv-endpoint={pod}.ranks.default.svc.{worker}.local:29400"]
  replicatedJobs:
  - name: trainer
    splitPolicy: {mode: auto, accelerators: 200, acceleratorType: nvidia.com/gpu}
    templateSpec:
      tasks:
      - name: node
        replicas: 1 # The split sets this in each part.
        template:
          metadata:
            labels: {rendezvous: ranks}
          spec:
            subdomain: ranks
            containers:
            - name: trainer
              image: example.com/trainer:1
              command: [torchrun, train.py]
              resources:
                limits: {nvidia.com/gpu: 8}
