# An ordinary PyTorchJob with a queue label. Its three pods start together, under any gang scheduler.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: mnist
  labels:
    kueue.x-k8s.io/queue-name: batch
  annotations:
    davit.dev/gang-scheduler: any
spec:
  runPolicy:
    ttlSecondsAfterFinished: 86400
  pytorchReplicaSpecs:
    Master:
      template: &pod
        spec:
          containers:
          - name: pytorch
            image: example.com/mnist:1
            resources:
              requests: {cpu: "2", memory: 4Gi}
    Worker:
      replicas: 2
      template: *pod
