apiVersion: v1
kind: ServiceAccount
metadata:
  name: davit-manager
  namespace: davit-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-manager
rules:
  # Queues. They are written only for their finalizer and status.
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, clusterqueues, cohorts, localqueues, multikueueclusters, multikueueconfigs,
                resourceflavors, topologies, workloadpriorityclasses]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [provisioningrequestconfigs]
    verbs: [get, list, watch]
  # To ask this cluster's autoscaler for the nodes of jobs in queues without workers.
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [list, create, delete]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [list, create, delete]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks/status, clusterqueues/status, cohorts/status, localqueues/status,
                multikueueclusters/status, workloads/status]
    verbs: [get, update, patch]
  # Users' jobs. It creates none, and deletes one only when its time to live or retention ends.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, update, patch, delete]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch, update, patch, delete]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [get, list, watch, update, patch, delete]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices]
    verbs: [get, list, watch, update, patch, delete]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [get, list, watch, update, patch, delete]
  - apiGroups: [workload.codeflare.dev]
    resources: [appwrappers]
    verbs: [get, list, watch, update, patch, delete]
  - apiGroups: [training.volcano.sh]
    resources: [hyperjobs]
    verbs: [get, list, watch, update, patch, delete]
  - apiGroups: [batch]
    resources: [jobs/status, jobs/finalizers]
    verbs: [get, update, patch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets/status, jobsets/finalizers]
    verbs: [get, update, patch]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs/status, jaxjobs/finalizers, mpijobs/status, mpijobs/finalizers, paddlejobs/status,
                paddlejobs/finalizers, pytorchjobs/status, pytorchjobs/finalizers, tfjobs/status,
                tfjobs/finalizers, xgboostjobs/status, xgboostjobs/finalizers]
    verbs: [get, update, patch]
  - apiGroups: [ray.io]
    resources: [rayclusters/status, rayclusters/finalizers, rayjobs/status, rayjobs/finalizers,
                rayservices/status, rayservices/finalizers]
    verbs: [get, update, patch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs/status, trainjobs/finalizers]
    verbs: [get, update, patch]
  - apiGroups: [workload.codeflare.dev]
    resources: [appwrappers/status, appwrappers/finalizers]
    verbs: [get, update, patch]
  - apiGroups: [training.volcano.sh]
    resources: [hyperjobs/status, hyperjobs/finalizers]
    verbs: [get, update, patch]
  # Queued Pods: it ungates them or shows their copies' status, and deletes those that lose their quota.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [list, watch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list, watch]
  # A LeaderWorkerSet's headless Service goes to the worker with each group.
  - apiGroups: [""]
    resources: [services]
    verbs: [get]
  # What a job's demand, priority and queue depend on.
  - apiGroups: [""]
    resources: [limitranges, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [get, list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [clustertrainingruntimes, trainingruntimes]
    verbs: [get, list, watch]
  - apiGroups: [multicluster.x-k8s.io]
    resources: [clusterprofiles]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  # To turn on v1beta1 and its conversion webhook.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [admissionchecks.kueue.x-k8s.io, clusterqueues.kueue.x-k8s.io, cohorts.kueue.x-k8s.io,
                    localqueues.kueue.x-k8s.io, multikueueclusters.kueue.x-k8s.io,
                    multikueueconfigs.kueue.x-k8s.io, provisioningrequestconfigs.kueue.x-k8s.io,
                    resourceflavors.kueue.x-k8s.io,
                    topologies.kueue.x-k8s.io, workloadpriorityclasses.kueue.x-k8s.io, workloads.kueue.x-k8s.io]
    verbs: [update, patch]
  # It registers itself. Limited by name, create allows a server-side apply but no POST. Some clusters, such as
  # OpenShift, let only those who may delete an object give it an owner.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [davit]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.davit.dev, v1beta2.visibility.kueue.x-k8s.io]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [davit-installation]
    verbs: [list, watch]
  # Each replica's webhook asks the leader what no worker has.
  - apiGroups: [davit.dev]
    resources: [queueviews/needs]
    verbs: [get]
  # To recognise the API server's front proxy, and to ask what a user may read.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [extension-apiserver-authentication]
    verbs: [get, list, watch]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # To learn whose token asks for /metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: davit-manager
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-manager}
subjects:
  - {kind: ServiceAccount, name: davit-manager, namespace: davit-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: davit-manager
  namespace: davit-system
rules:
  # Workers' kubeconfigs, and its own certificate authorities.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [davit-authority]
    verbs: [update, patch]
  # The daily totals of usage.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, create, update, deletecollection]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: davit-manager
  namespace: davit-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: davit-manager}
subjects:
  - {kind: ServiceAccount, name: davit-manager, namespace: davit-system}
---
# Grants nothing. It owns the webhook configurations and APIServices that the manager registers, so that the garbage
# collector deletes them when Davit is uninstalled.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-installation
---
# Bind this to the account that scrapes the manager.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: davit-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
