# What users need, added to Kubernetes' own view, edit and admin roles. A RoleBinding to one of those gives it
# for one namespace; the cluster-wide resources need a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  # Logs also need the right to get the job itself.
  - apiGroups: [davit.dev]
    resources: [jobviews, jobviews/log, jobviews/pods, queueviews, usageviews]
    verbs: [get, list]
  - apiGroups: [visibility.kueue.x-k8s.io]
    resources: [localqueues/pendingworkloads]
    verbs: [get]
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, workloads]
    verbs: [get, list, watch]
  - apiGroups: [training.volcano.sh]
    resources: [hyperjobs]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [training.volcano.sh]
    resources: [hyperjobs]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [davit.dev]
    resources: [queueviews/trial]
    verbs: [get]
  # These also need the right to get the job, and to create pods/exec or pods/portforward in its namespace.
  - apiGroups: [davit.dev]
    resources: [jobviews/exec, jobviews/portforward]
    verbs: [get, create]
---
# Workers and their room, and nothing of anyone's jobs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-fleet-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [davit.dev]
    resources: [quotaviews, workerviews, workerviews/nodes]
    verbs: [get, list]
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, clusterqueues, cohorts, multikueueconfigs, provisioningrequestconfigs,
                resourceflavors, topologies, workloadpriorityclasses]
    verbs: [get, list, watch]
---
# Names the waiting jobs of every namespace. kueuectl asks for this when it lists Workloads.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-pending-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [visibility.kueue.x-k8s.io]
    resources: [clusterqueues/pendingworkloads]
    verbs: [get]
