# Two teams with 16 GPUs each, who lend each other what they do not use. See docs/tasks/share-gpus.md.
# The flavor "standard" and the admission check "gpus" are those of hack/demo.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: vision}
spec:
  cohortName: ml
  preemption: {reclaimWithinCohort: Any}
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks: [{name: gpus}]
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: standard
      resources: [{name: nvidia.com/gpu, nominalQuota: 16}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: vision}
spec: {clusterQueue: vision}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: speech}
spec:
  cohortName: ml
  preemption: {reclaimWithinCohort: Any}
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks: [{name: gpus}]
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: standard
      resources: [{name: nvidia.com/gpu, nominalQuota: 16}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: speech}
spec: {clusterQueue: speech}
