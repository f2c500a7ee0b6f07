/* Labels, annotations and other names that are stored or that users write. A released one never changes. */
#pragma once

#define KUEUE_GROUP "kueue.x-k8s.io"
#define KUEUE_API KUEUE_GROUP "/v1beta2"
#define MANAGED_BY KUEUE_GROUP "/multikueue"
#define HYPERJOB_API "training.volcano.sh/v1alpha1"
#define FINALIZER_IN_USE KUEUE_GROUP "/resource-in-use"

/* Every replica's serving certificate has this name, so an agent can verify it behind any address. */
#define MANAGER_SERVER_NAME "davit-manager"
/* Kueue's leader election Lease, and the holder that every replica of Davit's manager claims it as. */
#define KUEUE_LEASE "c1f6bfd2." KUEUE_GROUP
#define KUEUE_LEASE_HOLDER MANAGER_SERVER_NAME
/* The condition that names fields which are set and which Davit does not implement. */
#define CONDITION_IGNORED "FieldsIgnored"

#define LABEL_QUEUE KUEUE_GROUP "/queue-name"
#define LABEL_PRIORITY_CLASS KUEUE_GROUP "/priority-class"
#define LABEL_MAX_EXEC_TIME KUEUE_GROUP "/max-exec-time-seconds"
#define LABEL_KUEUE_JOB_UID KUEUE_GROUP "/job-uid"
#define LABEL_MULTIKUEUE_ORIGIN KUEUE_GROUP "/multikueue-origin"
/* What a worker's Kueue puts on the pods that it starts. */
#define LABEL_KUEUE_POD_SET KUEUE_GROUP "/podset"
#define LABEL_MULTIKUEUE_POD KUEUE_GROUP "/multikueue-worker-workload-pod"
#define ANNOTATION_KUEUE_WORKLOAD KUEUE_GROUP "/workload"
#define KEY_PREBUILT_WORKLOAD KUEUE_GROUP "/prebuilt-workload-name"
#define PROVISIONING_PARAMETER_PREFIX "provreq." KUEUE_GROUP "/"
#define ANNOTATION_GATED_BY KUEUE_GROUP "/admission-gated-by"
#define ANNOTATION_MIN_PARALLELISM KUEUE_GROUP "/job-min-parallelism"
#define ANNOTATION_COMPLETIONS_FOLLOW KUEUE_GROUP "/job-completions-equal-parallelism"
/* On a pod, until it has been given its topology domain. */
#define GATE_TOPOLOGY KUEUE_GROUP "/topology"
/* On a pod template: the index of the set's first pod, where that is not 0. */
#define ANNOTATION_POD_INDEX_OFFSET KUEUE_GROUP "/pod-index-offset"

/* The value of a ClusterQueue's admissionScope.admissionMode that asks for admission fair sharing. */
#define ADMISSION_BY_USAGE "UsageBasedAdmissionFairSharing"

/* What users write. */
#define ANNOTATION_CLUSTERS "davit.dev/clusters"
#define ANNOTATION_ON_WORKER_LOST "davit.dev/on-worker-lost"
/* On a job or LocalQueue, with the value "Shared": claims of one name hold the same data on every worker. */
#define ANNOTATION_VOLUMES "davit.dev/volumes"
/* On an Indexed Job, with the value "indexes": it may run on several workers at once. */
#define ANNOTATION_SPLIT "davit.dev/split"
/* On a ClusterQueue: for how long after their admission its jobs are not preempted. */
#define ANNOTATION_MIN_RUN_TIME "davit.dev/min-run-time"
#define ANNOTATION_GANG_SCHEDULER "davit.dev/gang-scheduler"
#define ANNOTATION_COPY_DEPENDENCIES "davit.dev/copy-dependencies"
#define ANNOTATION_ONCE_TASKS "davit.dev/once-tasks"
#define ANNOTATION_RESTART "davit.dev/restart"
#define ANNOTATION_PLACEMENT "davit.dev/placement"
#define ANNOTATION_STATE "davit.dev/state"
#define ANNOTATION_ELASTIC "davit.dev/elastic"
#define ANNOTATION_NODE_POOLS "davit.dev/node-pools"
#define ANNOTATION_OVERFLOW_AFTER "davit.dev/overflow-after"
#define ANNOTATION_AGENT_NAMESPACE "davit.dev/agent-namespace"
#define ANNOTATION_GANG_SCHEDULERS "davit.dev/gang-schedulers"
#define ANNOTATION_OPERATOR_GANGS "davit.dev/operator-gangs"

/* On every object that Davit creates on a worker for a job. Pods carry them too, and LABEL_POD_SET. */
#define LABEL_ORIGIN "davit.dev/origin"
#define LABEL_JOB_UID "davit.dev/job-uid"
#define LABEL_ATTEMPT "davit.dev/attempt" /* <Workload UID>-<its evictions so far> */
#define LABEL_POD_SET "davit.dev/pod-set"
/* On each pod of a copy, and in its containers: which attempt it is, from 1. */
#define ANNOTATION_ATTEMPT_NUMBER "davit.dev/attempt-number"
#define ENV_ATTEMPT "DAVIT_ATTEMPT"
/* On a pod, with the value "v1": its node affinity allows only the domains that its job was first given. */
#define ANNOTATION_CONFINED "davit.dev/confined"
/* On copies: the version of these marks. */
#define LABEL_FORMAT "davit.dev/format"
#define FORMAT_VERSION "1"
/* On a copy, with the value "true": its agent stops it when the lease from the manager runs out. */
#define LABEL_FENCE "davit.dev/fence"

/* On a copy: the limits that its original had when it was last edited (common/kinds/result.h). */
#define ANNOTATION_LIMITS "davit.dev/limits"

/* On a copy that is held back until it has been given its job's progress: "v1", or "v1 <queue>" if it is then
 * to wait in that queue of its worker's. */
#define ANNOTATION_RESUMING "davit.dev/resuming"

/* On a queue object: what its other API version has no field for. */
#define ANNOTATION_CONVERSION "davit.dev/conversion"
/* On the CRDs of deploy/, with the value "davit". */
#define LABEL_PART_OF "app.kubernetes.io/part-of"
/* On a CRD: the address of the conversion webhook that the manager may replace with its own. */
#define ANNOTATION_CONVERTED_AT "davit.dev/converted-at"

/* On a MultiKueueCluster: the flags that `join` was given (manager/cli/join_flags.h). */
#define ANNOTATION_JOIN_FLAGS "davit.dev/join-flags"
/* On the dispatcher's ServiceAccount on a worker: for whom `join` made it, as "v1 <origin> <worker>". */
#define ANNOTATION_JOINED "davit.dev/joined"

/* On a Namespace: the ClusterQueues whose workers are to have it too, as "v1 a,b". */
#define ANNOTATION_ONBOARDED "davit.dev/onboarded"
/* On a Namespace that Davit made on a worker: "v1 <origin> <digest of the Pod Security labels it gave>". */
#define ANNOTATION_MADE_FOR "davit.dev/made-for"

/* On a HyperJob: its record (manager/hyperjob/parts/record.h). On one of its Workloads: the name of the part.
 */
#define ANNOTATION_PARTS "davit.dev/parts"
#define ANNOTATION_PART "davit.dev/part"
/* On a split Job: its record (manager/jobs/split/record.h). On one of its Workloads: "v1 <number>". */
#define ANNOTATION_BATCHES "davit.dev/batches"
#define ANNOTATION_SLOT "davit.dev/slot"
/* A condition of a split Job's copy. Its message has the indexes that the copy is to run: "v1
 * <first>-<last>". */
#define CONDITION_BATCH "davit.dev/Batch"

/* On an original job that Davit has started, and removed when Davit stops it: "v1 <attempt> <cluster>". */
#define ANNOTATION_STARTED "davit.dev/started"
/* Written by the webhook: what the submitter may have copied, as "v1 configmaps/a,secrets/b?"; ? is optional.
 */
#define ANNOTATION_DEPENDENCIES "davit.dev/dependencies"
/* Written by the webhook: what the job's manifest last said, as "v1 suspend=true" or "v1 suspend=false". */
#define ANNOTATION_MANIFEST "davit.dev/manifest"
/* Written by the webhook, and copied to the Workload: "v1 <user name>" (manager/workload/submitter.h). */
#define ANNOTATION_SUBMITTER "davit.dev/submitter"

/* A condition of a placed Workload, with the message "v1": its further pods wait for their victims. */
#define CONDITION_GROWING "davit.dev/Growing"
/* A condition of a placed Workload: its copy bears MultiKueue's marks, and is found by those. */
#define CONDITION_ADOPTED "davit.dev/Adopted"
/* True while its placement is one that was found again after a restore. Its message is "v1 <attempt>". */
#define CONDITION_RECLAIMED "davit.dev/Reclaimed"
/* A condition of a Workload that outlasts its placement: where it may have written to a claim, as "v1
 * <worker>". */
#define CONDITION_WROTE_CLAIMS "davit.dev/WroteClaims"
#define GATE_RUNS_ON_WORKER "davit.dev/runs-on-worker"
/* Of QuotaReserved. A new leader goes on holding for such a Workload what its victims freed. */
#define REASON_AWAITS_VICTIMS "WaitingForPreemptedWorkloads"

/* The conditions of a MultiKueueCluster. */
#define CONDITION_ACTIVE "Active"
#define CONDITION_AGENT "davit.dev/Agent"
#define CONDITION_ABILITIES "davit.dev/Abilities"
#define CONDITION_IDENTITY "davit.dev/Identity"
#define CONDITION_VISIBLE "davit.dev/Visible"
#define CONDITION_NODES "davit.dev/NodesHealthy"
#define CONDITION_SETTINGS "davit.dev/SettingsValid"

/* `migrate` tries to create this flavor, and knows by its finalizer that Kueue's webhook answered. */
#define TRIAL_FLAVOR "davit-migration"
