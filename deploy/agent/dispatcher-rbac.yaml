# The account behind the kubeconfig that the manager holds for this worker.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: davit-dispatcher
  namespace: davit-system
---
apiVersion: v1
kind: Secret
metadata:
  name: davit-dispatcher-token
  namespace: davit-system
  annotations:
    kubernetes.io/service-account.name: davit-dispatcher
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-dispatcher
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, update, patch, delete]
  # To give a copy the work that its job had finished before an eviction.
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainingruntimes, trainjobs]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [workload.codeflare.dev]
    resources: [appwrappers]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch, create, update, patch, delete]
  # To ask the autoscaler for a job's nodes before its copy is made.
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [list, create, delete]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [list, create, delete]
  # To remove the Workloads that MultiKueue left.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, watch, patch, delete]
  # No such API is served. Where this worker is a manager too, its webhook lets only holders of this right
  # create jobs that carry a copy's labels.
  - apiGroups: [davit.dev]
    resources: [copies]
    verbs: [create]
  # To observe the cluster while no agent reports.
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
  # For onboarded teams. Davit changes only the namespaces that it made, and deletes none.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create, patch]
  # To tell a submitter what no worker has.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get]
  # A job goes only where its claims are, and can be mounted.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  # To make a StatefulSet's claims, and to keep those that a JobSet made from being collected with an evicted copy.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, patch]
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
  # A job's templates go with its copy.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [get, list, create, delete]
  # To copy Pods, to give them their topology domains, and to stop those that a finished job leaves running.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, patch, delete]
  # A LeaderWorkerSet's headless Service, and to tell a submitter that no worker has one.
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, create, update, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Its UID tells whether this worker is the manager's own cluster.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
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
  name: davit-dispatcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-dispatcher}
subjects:
  - {kind: ServiceAccount, name: davit-dispatcher, namespace: davit-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: davit-dispatcher
  namespace: davit-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [davit-agent]
    verbs: [get, list, watch, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: davit-dispatcher
  namespace: davit-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: davit-dispatcher}
subjects:
  - {kind: ServiceAccount, name: davit-dispatcher, namespace: davit-system}
