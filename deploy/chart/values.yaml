image:
  repository: localhost/davit
  tag: ""  # Default: the chart's appVersion.
  digest: ""  # sha256:…, in place of the tag.
  pullPolicy: ""
  pullSecrets: []

# Lets jobs take their ConfigMaps and Secrets along. Set it on the manager and on each worker.
copyDependencies: false

# Turn this on in the manager cluster.
manager:
  enabled: false
  replicas: 2
  # The Pods' one port, which the API server must reach. A private GKE cluster allows 10250.
  port: 8443
  # Where agents reach the Service below. Without it the manager watches each worker itself.
  advertiseURL: ""
  # Merged into the Service's spec, such as {type: LoadBalancer}.
  service: {}
  serviceAnnotations: {}
  # The body of a configuration file, in Kueue's Configuration format.
  config: {}
  # For a topology in queues without workers: the manager may watch Nodes, and change and delete any Pod.
  localTopology: false
  metrics:
    # Whether /metrics needs the token of someone who is bound to ClusterRole davit-metrics-reader.
    auth: true
    # For the Prometheus Operator, with an account and a token of its own.
    serviceMonitor:
      enabled: false
      labels: {}  # What your Prometheus selects ServiceMonitors by.
      interval: ""

  # The agent takes all the values from here on too. Lists add to the chart's own, and maps merge with them.
  serviceAccount:
    create: true
    name: ""  # Default: davit-manager, or davit-agent.
    annotations: {}
  # Of the container:
  args: []
  env: []
  envFrom: []
  resources: {}
  securityContext: {}
  volumeMounts: []
  # Of the Pod:
  podAnnotations: {}
  podLabels: {}
  podSecurityContext: {}
  volumes: []
  initContainers: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []  # These replace the chart's own.
  priorityClassName: ""
  # Merged into the Pod's spec, for any other field, such as hostNetwork.
  pod: {}

# Turn this on in each worker.
agent:
  enabled: false
  # Lets kubectl davit exec, cp and port-forward reach jobs on this worker.
  exec: false
  args: []
  resources: {}
  pod: {}
