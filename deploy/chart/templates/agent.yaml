{{- if .Values.agent.enabled }}
{{- $files := list "agent-rbac.yaml" "dispatcher-rbac.yaml" }}
{{- if .Values.copyDependencies }}{{ $files = append $files "extras/copy-dependencies.yaml" }}{{ end }}
{{- if .Values.agent.exec }}{{ $files = append $files "extras/exec.yaml" }}{{ end }}
{{- range $files }}
{{- include "davit.objects" (list $ (print "agent/" .)) }}
{{- end }}
{{- $deployment := include "davit.base" (list $ "agent/deployment.yaml") | fromYaml }}
{{- include "davit.deployment" (list $ $deployment "agent") }}
{{- end }}
