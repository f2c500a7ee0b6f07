apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
namespace: kueue-system
multiKueue:
  origin: east
  workerLostTimeout: 5m
fairSharing: {}
integrations:
  frameworks:
  - batch/job
  - ray.io/rayjob
waitForPodsReady:
  requeuingStrategy:
    backoffLimitCount: 3
resources:
  transformations:
  - input: cpu
    outputs:
      credits: 2
objectRetentionPolicies:
  workloads:
    afterFinished: 24h
davit:
  startDeadline: 20m
  copyDependencies: true
  execPlugins: [aws]
