# The manager fills these in. They are listed here so that uninstalling removes them: left behind, they
# would refuse every queued job. The annotation keeps AKS from rewriting them.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: davit
  annotations: {admissions.enforcer/disabled: "true"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: davit
  annotations: {admissions.enforcer/disabled: "true"}
