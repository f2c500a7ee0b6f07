# The least it takes: one quota over the registered workers worker1 and worker2, and a Job that uses it.
# The other queue examples build on this one.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: any-node
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: MultiKueueConfig
metadata:
  name: fleet
spec:
  clusters: [worker1, worker2]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: fleet
spec:
  controllerName: kueue.x-k8s.io/multikueue
  parameters: {apiGroup: kueue.x-k8s.io, kind: MultiKueueConfig, name: fleet}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: batch
spec:
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks:
    - name: fleet
  resourceGroups:
  - coveredResources: [cpu, memory, nvidia.com/gpu]
    flavors:
    - name: any-node
      resources:
      - {name: cpu, nominalQuota: 100}
      - {name: memory, nominalQuota: 400Gi}
      - {name: nvidia.com/gpu, nominalQuota: 16}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: batch
spec:
  clusterQueue: batch
---
apiVersion: batch/v1
kind: Job
metadata:
  name: hello
  labels:
    kueue.x-k8s.io/queue-name: batch
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "5"]
        resources:
          requests: {cpu: 500m, memory: 64Mi}
