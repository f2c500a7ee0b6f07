image:
  repository: localhost/davit
  tag: ""  # Default: the chart's appVersion.
  pullSecrets: []

# Lets jobs take their ConfigMaps and Secrets along. Set it on the manager and on each worker.
copyDependencies: false

# Turn this on in the manager cluster.
manager:
  enabled: false
  replicas: 2
  # Where agents reach the Service below. Without it the manager watches each worker itself.
  advertiseURL: ""
  # Merged into the Service's spec, such as {type: LoadBalancer}.
  service: {}
  serviceAnnotations: {}
  # The body of a configuration file, in Kueue's Configuration format.
  config: {}
  args: []
  resources: {}
  # Merged into the Pod's spec, such as nodeSelector or tolerations.
  pod: {}

# Turn this on in each worker.
agent:
  enabled: false
  args: []
  resources: {}
  pod: {}
