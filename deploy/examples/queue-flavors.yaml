# Spot nodes first. If their quota is used up, or no worker has such a node free, any node will do.
# Apply queue.yaml first.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: spot
spec:
  nodeLabels:
    example.com/pool: spot
  tolerations:
  - {key: example.com/spot, operator: Exists, effect: NoSchedule}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: thrifty
spec:
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks:
    - name: fleet
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - name: spot
      resources:
      - {name: cpu, nominalQuota: 200}
    - name: any-node
      resources:
      - {name: cpu, nominalQuota: 20}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: thrifty
spec:
  clusterQueue: thrifty
---
apiVersion: batch/v1
kind: Job
metadata:
  name: thrifty
  labels:
    kueue.x-k8s.io/queue-name: thrifty
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "5"]
        resources:
          requests: {cpu: 2}
