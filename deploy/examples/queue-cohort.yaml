# Two teams lend each other idle GPUs. Production keeps two for itself and takes the rest back when it needs them.
# Apply queue.yaml first.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata:
  name: company
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: production
spec:
  cohortName: company
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks:
    - name: fleet
  preemption:
    reclaimWithinCohort: Any
    withinClusterQueue: LowerPriority
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: any-node
      resources:
      - {name: nvidia.com/gpu, nominalQuota: 12, lendingLimit: 10}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: research
spec:
  cohortName: company
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks:
    - name: fleet
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: any-node
      resources:
      - {name: nvidia.com/gpu, nominalQuota: 4, borrowingLimit: 8}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: production
spec:
  clusterQueue: production
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: research
spec:
  clusterQueue: research
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata:
  name: urgent
value: 1000
---
apiVersion: batch/v1
kind: Job
metadata:
  name: borrower
  labels:
    kueue.x-k8s.io/queue-name: research
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "5"]
        resources:
          limits: {nvidia.com/gpu: 8}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: release
  labels:
    kueue.x-k8s.io/queue-name: production
    kueue.x-k8s.io/priority-class: urgent
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox
        command: [sleep, "5"]
        resources:
          limits: {nvidia.com/gpu: 4}
