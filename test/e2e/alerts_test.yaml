# For `promtool test rules`: each alert fires for its fault, and not for the healthy case beside it.
rule_files: [../../deploy/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'davit_leader{instance="a"}', values: 1x19 0x20}
      - {series: 'davit_leader{instance="b"}', values: 0x40}
      - {series: 'davit_worker_active{cluster="up"}', values: 1x40}
      - {series: 'davit_worker_active{cluster="down"}', values: 0x40}
      - {series: 'davit_worker_active{cluster="deserted"}', values: 1x40}
      - {series: 'davit_worker_agent{cluster="up"}', values: 0x40}
      - {series: 'davit_worker_agent{cluster="deserted"}', values: 1x5 0x35}
      - {series: 'davit_worker_report_age_seconds{cluster="up"}', values: 1x40}
      - {series: 'davit_worker_report_age_seconds{cluster="down"}', values: 0+60x40}
      - {series: 'davit_worker_stranded_workloads{cluster="up"}', values: 0x40}
      - {series: 'davit_worker_stranded_workloads{cluster="down"}', values: 1x40}
      - {series: 'davit_silent_watches_total{instance="a"}', values: 0+1x40}
      - {series: 'davit_silent_watches_total{instance="b"}', values: 9x40}
      - {series: 'davit_worker_unclaimed_copies{cluster="up"}', values: 2x40}
      - {series: 'davit_worker_unclaimed_copies{cluster="down"}', values: 0x40}
      - {series: 'kueue_pending_workloads{cluster_queue="busy",status="active"}', values: 5x40}
      - {series: 'kueue_pending_workloads{cluster_queue="stalled",status="inadmissible"}', values: 5x40}
      - {series: 'kueue_pending_workloads{cluster_queue="held",status="inadmissible"}', values: 5x40}
      - {series: 'kueue_reserving_active_workloads{cluster_queue="busy"}', values: 2x40}
      - {series: 'kueue_reserving_active_workloads{cluster_queue="stalled"}', values: 0x40}
      - {series: 'kueue_reserving_active_workloads{cluster_queue="held"}', values: 0x40}
      - {series: 'kueue_cluster_queue_status{cluster_queue="busy",status="active"}', values: 1x40}
      - {series: 'kueue_cluster_queue_status{cluster_queue="stalled",status="active"}', values: 1x40}
      - {series: 'kueue_cluster_queue_status{cluster_queue="held",status="pending"}', values: 1x40}
      - {series: 'kueue_evicted_workloads_total{cluster_queue="busy",reason="Preempted"}', values: 0+1x40}
      - {series: 'kueue_evicted_workloads_total{cluster_queue="busy",reason="CopyLost"}', values: 0+1x40}
      - {series: 'davit_dispatch_latency_seconds_bucket{cluster="up",le="30"}', values: 0+1x40}
      - {series: 'davit_dispatch_latency_seconds_bucket{cluster="up",le="+Inf"}', values: 0+1x40}
      - {series: 'davit_loop_lag_seconds_bucket{instance="a",le="5"}', values: 0+1x40}
      - {series: 'davit_loop_lag_seconds_bucket{instance="a",le="+Inf"}', values: 0+1x40}
      - {series: 'davit_loop_lag_seconds_bucket{instance="b",le="0.01"}', values: 0+1x40}
      - {series: 'davit_loop_lag_seconds_bucket{instance="b",le="+Inf"}', values: 0+1x40}
    promql_expr_test:
      - expr: ALERTS{alertname="DavitHasNoLeader"}
        eval_time: 15m
        exp_samples: []
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {value: 1, labels: '{alertname="DavitHasNoLeader"}'}
          - {value: 1, labels: '{alertname="DavitWorkerDown",cluster="down"}'}
          - {value: 1, labels: '{alertname="DavitWorkerReportsStale",cluster="down"}'}
          - {value: 1, labels: '{alertname="DavitJobsStranded",cluster="down"}'}
          - {value: 1, labels: '{alertname="DavitCopiesUnclaimed",cluster="up"}'}
          - {value: 1, labels: '{alertname="DavitWatchesSilent",instance="a"}'}
          - {value: 1, labels: '{alertname="DavitAgentMissing",cluster="deserted"}'}
          - {value: 1, labels: '{alertname="DavitQueueInactive",cluster_queue="held"}'}
          - {value: 1, labels: '{alertname="DavitQueueStalled",cluster_queue="stalled"}'}
          - {value: 1, labels: '{alertname="DavitJobsKeepMoving",cluster_queue="busy",reason="CopyLost"}'}
          - {value: 1, labels: '{alertname="DavitDispatchSlow",cluster="up"}'}
          - {value: 1, labels: '{alertname="DavitLoopLagging",instance="a"}'}
