{{- if not (or .Values.manager.enabled .Values.agent.enabled) }}
{{- fail "nothing to install: set manager.enabled=true in the manager cluster, or agent.enabled=true in a worker" }}
{{- end }}
{{- if .Values.manager.enabled }}
{{- $values := .Values.manager }}
{{- range list "rbac.yaml" "user-roles.yaml" "disruption-budget.yaml" "webhooks.yaml" }}
{{- include "davit.objects" (list $ (print "manager/" .)) }}
{{- end }}

{{- $service := include "davit.base" (list $ "manager/service.yaml") | fromYaml }}
{{- $_ := mergeOverwrite $service.spec $values.service }}
{{- with $values.serviceAnnotations }}{{ $_ = set $service.metadata "annotations" . }}{{ end }}
---
{{ toYaml $service }}

{{- $deployment := include "davit.base" (list $ "manager/deployment.yaml") | fromYaml }}
{{- $_ = set $deployment.spec "replicas" $values.replicas }}
{{- $container := first $deployment.spec.template.spec.containers }}
{{- $args := $container.args }}
{{- with $values.port }}
{{- $args = append (without $args (print "--listen=:" (first $container.ports).containerPort)) (print "--listen=:" (int .)) }}
{{- $_ = set (first $container.ports) "containerPort" (int .) }}
{{- end }}
{{- with $values.advertiseURL }}{{ $args = append $args (print "--advertise-url=" .) }}{{ end }}
{{- if .Values.copyDependencies }}
{{- $args = append $args "--copy-dependencies=true" }}
{{- include "davit.objects" (list $ "manager/extras/copy-dependencies.yaml") }}
{{- end }}
{{- if $values.localTopology }}
{{- include "davit.objects" (list $ "manager/extras/local-topology.yaml") }}
{{- end }}
{{- if not (dig "metrics" "auth" true $values) }}{{ $args = append $args "--metrics-auth=false" }}{{ end }}
{{- if dig "metrics" "serviceMonitor" "enabled" false $values }}
{{- include "davit.objects" (list $ "monitoring/service-monitor.yaml") }}
{{- end }}

{{- with $values.config }}
{{- $config := merge (dict "apiVersion" "config.kueue.x-k8s.io/v1beta2" "kind" "Configuration") . | toYaml }}
{{- $args = append $args "--config=/etc/davit/config.yaml" }}
{{- $template := $deployment.spec.template }}
{{- /* The file is read at start, so a change must roll the Pods. */}}
{{- $_ = set $template.metadata "annotations" (dict "davit.dev/config-sha256" (sha256sum $config)) }}
{{- $_ = set $template.spec "volumes" (list (dict "name" "config" "configMap" (dict "name" "davit-config"))) }}
{{- $_ = set $container "volumeMounts" (list (dict "name" "config" "mountPath" "/etc/davit")) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: davit-config
  namespace: {{ quote $.Release.Namespace }}
data:
  config.yaml: {{ quote $config }}
{{- end }}
{{- $_ = set $container "args" $args }}
{{- include "davit.deployment" (list $ $deployment "manager") }}
{{- end }}
