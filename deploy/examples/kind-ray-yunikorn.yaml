# A RayJob whose head, workers and submitter are one YuniKorn gang.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tune
  labels:
    kueue.x-k8s.io/queue-name: batch
    ray.io/gang-scheduling-enabled: "true"
    yunikorn.apache.org/queue: root.research
spec:
  entrypoint: python tune.py
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    headGroupSpec:
      template:
        spec:
          containers:
          - name: head
            image: example.com/tune:1
            resources:
              requests: {cpu: "1", memory: 2Gi}
    workerGroupSpecs:
    - groupName: workers
      replicas: 2
      template:
        spec:
          containers:
          - name: worker
            image: example.com/tune:1
            resources:
              requests: {cpu: "2", memory: 4Gi}
