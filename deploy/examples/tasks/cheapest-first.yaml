# Three flavors in the order of their price, over the workers of the check "gpus". See docs/tasks/use-the-cloud-last.md.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: on-premises}
spec:
  nodeLabels: {example.com/pool: on-premises}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: spot}
spec:
  nodeLabels: {example.com/pool: spot}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: on-demand}
spec:
  nodeLabels: {example.com/pool: on-demand}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: cheapest-first}
spec:
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks: [{name: gpus}]
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: on-premises
      resources: [{name: nvidia.com/gpu, nominalQuota: 16}]
    - name: spot
      resources: [{name: nvidia.com/gpu, nominalQuota: 64}]
    - name: on-demand
      resources: [{name: nvidia.com/gpu, nominalQuota: 64}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: cheapest-first, namespace: default}
spec: {clusterQueue: cheapest-first}
