# A queue that spreads its jobs over the workers, and a Job that may run only on one. Apply queue.yaml first.
apiVersion: kueue.x-k8s.io/v1beta2
kind: MultiKueueConfig
metadata:
  name: spread
  annotations:
    davit.dev/placement: Spread
spec:
  clusters: [worker1, worker2]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: spread
spec:
  controllerName: kueue.x-k8s.io/multikueue
  parameters: {apiGroup: kueue.x-k8s.io, kind: MultiKueueConfig, name: spread}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: spread
spec:
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks:
    - name: spread
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - name: any-node
      resources:
      - {name: cpu, nominalQuota: 100}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: spread
spec:
  clusterQueue: spread
---
apiVersion: batch/v1
kind: Job
metadata:
  name: anywhere
  labels:
    kueue.x-k8s.io/queue-name: spread
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "5"]
        resources:
          requests: {cpu: 1}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pinned
  labels:
    kueue.x-k8s.io/queue-name: spread
  annotations:
    davit.dev/clusters: worker2
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "5"]
        resources:
          requests: {cpu: 1}
