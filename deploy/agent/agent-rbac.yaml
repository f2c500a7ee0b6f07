apiVersion: v1
kind: ServiceAccount
metadata:
  name: davit-agent
  namespace: davit-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-agent
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
  # Why Pods cannot be made or started.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # A job that fails because its namespace is being deleted is not at fault.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # A job goes only where its claims are, and can be mounted.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  # What admission adds to a Pod decides where it fits.
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  # Which devices each node has free.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceslices]
    verbs: [list, watch]
  # Copies. It deletes one only to fence it.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, delete]
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [get, list, watch, delete]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch, delete]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [get, list, watch, delete]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices]
    verbs: [get, list, watch, delete]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainingruntimes, trainjobs]
    verbs: [get, list, watch, delete]
  - apiGroups: [workload.codeflare.dev]
    resources: [appwrappers]
    verbs: [get, list, watch, delete]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch]
  # Those that MultiKueue left.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, watch]
  # Signs of YuniKorn, which has no API of its own.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [yunikorn-scheduler]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [yunikorn-admission-controller-mutations]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: davit-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-agent}
subjects:
  - {kind: ServiceAccount, name: davit-agent, namespace: davit-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: davit-agent
  namespace: davit-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [davit-agent]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: davit-agent
  namespace: davit-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: davit-agent}
subjects:
  - {kind: ServiceAccount, name: davit-agent, namespace: davit-system}
