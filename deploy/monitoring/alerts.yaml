# Prometheus alert rules. docs/monitoring.md describes the metrics, and docs/troubleshooting.md the fixes.
groups:
  - name: davit
    rules:
      - alert: DavitHasNoLeader
        expr: absent(davit_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Davit manager leads. Running jobs go on, but none is admitted and no result is stored.
      - alert: DavitWorkerDown
        expr: max by (cluster) (davit_worker_active) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Worker {{ $labels.cluster }} takes no jobs. `kubectl davit clusters -o wide` says why.
      - alert: DavitWorkerReportsStale
        expr: max by (cluster) (davit_worker_report_age_seconds) > 60
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Nothing is heard from worker {{ $labels.cluster }}. What is shown of its jobs is out of date.
      - alert: DavitJobsStranded
        expr: max by (cluster) (davit_worker_stranded_workloads) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $value }} jobs wait for worker {{ $labels.cluster }}, which is silent. If it is gone for good, run
            `kubectl davit drain --force {{ $labels.cluster }}`.
      - alert: DavitCopiesUnclaimed
        expr: max by (cluster) (davit_worker_unclaimed_copies) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value }} copies run on worker {{ $labels.cluster }} whose jobs the manager does not have, as after a
            restore. Its log names them. Submit those jobs again, or the copies will be deleted.
      - alert: DavitWatchesSilent
        expr: increase(davit_silent_watches_total[10m]) > 3
        labels: {severity: warning}
        annotations:
          summary: >-
            Watches of {{ $labels.instance }} keep going silent, so it learns of changes late. Its log names the
            server. Look for a proxy that buffers or drops long responses.
      - alert: DavitAgentMissing
        expr: >-
          max by (cluster) (davit_worker_agent) == 0 and max by (cluster) (davit_worker_active) == 1
          and max by (cluster) (max_over_time(davit_worker_agent[1d])) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The agent of {{ $labels.cluster }} has stopped reporting, so the manager watches the worker itself.
      - alert: DavitQueueInactive
        expr: >-
          max by (cluster_queue) (kueue_cluster_queue_status{status="pending"}) == 1
          and sum by (cluster_queue) (kueue_pending_workloads) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Jobs wait in ClusterQueue {{ $labels.cluster_queue }}, which is stopped or misconfigured.
      - alert: DavitQueueStalled
        expr: >-
          sum by (cluster_queue) (kueue_pending_workloads) > 0
          and max by (cluster_queue) (kueue_reserving_active_workloads) == 0
          and max by (cluster_queue) (kueue_cluster_queue_status{status="active"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Jobs wait in ClusterQueue {{ $labels.cluster_queue }} and none runs. Ask `kubectl davit why`.
      - alert: DavitJobsKeepMoving
        expr: >-
          sum by (cluster_queue, reason) (increase(kueue_evicted_workloads_total{
            reason=~"StartDeadline|PodsRefused|PodsReadyTimeout|CopyLost|CopySuspended"}[30m])) > 10
        labels: {severity: warning}
        annotations:
          summary: Jobs of ClusterQueue {{ $labels.cluster_queue }} are often evicted for {{ $labels.reason }}.
      - alert: DavitDispatchSlow
        expr: histogram_quantile(0.9, sum by (cluster, le) (rate(davit_dispatch_latency_seconds_bucket[10m]))) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Copies take over 10 s to be created on {{ $labels.cluster }}. Look at its API server and webhooks.
      - alert: DavitLoopLagging
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(davit_loop_lag_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The event loop of {{ $labels.instance }} runs over 1 s late. Give it more CPU.
