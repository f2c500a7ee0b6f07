{{/* base/ links to the kustomize bases. The templates load those objects and change what the values ask for. */}}

{{/* (list $ PATH): a base file, moved to the release's namespace. */}}
{{- define "davit.base" -}}
{{- $root := first . -}}
{{- $text := $root.Files.Get (print "base/" (last .)) | required (print "the chart lacks base/" (last .)) -}}
{{- $text | replace "namespace: davit-system" (print "namespace: " (quote $root.Release.Namespace)) -}}
{{- end -}}

{{/* (list $ PATH): as above. Cluster-wide roles get the namespace as a suffix, so that two agents can share a worker. */}}
{{- define "davit.objects" -}}
{{- $namespace := (first .).Release.Namespace -}}
{{- range splitList "\n---\n" (include "davit.base" .) }}
{{- $object := fromYaml . }}
{{- if and (hasPrefix "ClusterRole" $object.kind) (ne $namespace "davit-system") }}
{{- $name := print $object.metadata.name "-" $namespace }}
{{- $_ := set $object.metadata "name" $name }}
{{- with $object.roleRef }}{{ $_ := set . "name" $name }}{{ end }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end -}}

{{/* (list $ DEPLOYMENT VALUES ARGS): applies the values that both programs have. */}}
{{- define "davit.deployment" -}}
{{- $root := index . 0 }}{{ $deployment := index . 1 }}{{ $values := index . 2 }}{{ $args := index . 3 }}
{{- $image := $root.Values.image }}
{{- $pod := $deployment.spec.template.spec }}
{{- $container := first $pod.containers }}
{{- $_ := set $container "image" (print $image.repository ":" (default $root.Chart.AppVersion $image.tag)) }}
{{- $_ = set $container "args" (concat $container.args $args $values.args) }}
{{- $_ = mergeOverwrite $container.resources $values.resources }}
{{- $_ = mergeOverwrite $pod $values.pod }}
{{- with $image.pullSecrets }}{{ $_ = set $pod "imagePullSecrets" . }}{{ end }}
---
{{ toYaml $deployment }}
{{- end -}}
