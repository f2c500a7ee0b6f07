# With no MultiKueue check, jobs run on the manager cluster itself. This Job asks for 8 pods and accepts 2 or more,
# so it starts with the 4 that the quota holds. Apply queue.yaml first.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: here
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - name: any-node
      resources:
      - {name: cpu, nominalQuota: 4}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: here
spec:
  clusterQueue: here
---
apiVersion: batch/v1
kind: Job
metadata:
  name: shrinks
  labels:
    kueue.x-k8s.io/queue-name: here
  annotations:
    kueue.x-k8s.io/job-min-parallelism: "2"
spec:
  parallelism: 8
  completions: 8
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "5"]
        resources:
          requests: {cpu: 1}
