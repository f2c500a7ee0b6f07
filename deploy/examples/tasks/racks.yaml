# A queue whose flavor knows blocks and racks, over the workers of the check "gpus".
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata: {name: racks}
spec:
  levels:
  - nodeLabel: example.com/block
  - nodeLabel: example.com/rack
  - nodeLabel: kubernetes.io/hostname
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: racked}
spec:
  topologyName: racks
  nodeLabels: {kubernetes.io/os: linux}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: racked}
spec:
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks: [{name: gpus}]
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: racked
      resources: [{name: nvidia.com/gpu, nominalQuota: 32}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: racked, namespace: default}
spec: {clusterQueue: racked}
