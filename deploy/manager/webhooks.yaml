# The manager fills these in. They are listed here so that uninstalling removes them: left behind, they
# would refuse every queued job.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: davit
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: davit
