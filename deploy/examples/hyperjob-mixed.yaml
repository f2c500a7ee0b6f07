# Two kinds of accelerator, each on the workers that have it. The queue needs quota for both.
apiVersion: training.volcano.sh/v1alpha1
kind: HyperJob
metadata:
  name: distill
  labels:
    kueue.x-k8s.io/queue-name: batch
spec:
  replicatedJobs:
  - name: teacher
    splitPolicy: {mode: auto, accelerators: 16, acceleratorType: amd.com/gpu}
    templateSpec:
      tasks:
      - name: node
        replicas: 1
        template:
          spec:
            containers:
            - name: teacher
              image: example.com/teacher:1
              resources:
                limits: {amd.com/gpu: 8}
  - name: student
    clusterNames: [worker1]
    templateSpec:
      tasks:
      - name: node
        replicas: 2
        template:
          spec:
            containers:
            - name: student
              image: example.com/student:1
              resources:
                limits: {nvidia.com/gpu: 8}
