{{/*
base/ links to the kustomize bases. The templates load those objects and change what the values ask for.
Any value may be absent, since --reuse-values takes the defaults of the chart that was installed before.
*/}}

{{/* (list $ PATH): a base file, moved to the release's namespace. */}}
{{- define "davit.base" -}}
{{- $root := first . -}}
{{- $text := $root.Files.Get (print "base/" (last .)) | required (print "the chart lacks base/" (last .)) -}}
{{- $text | replace "namespace: davit-system" (print "namespace: " (quote $root.Release.Namespace)) -}}
{{- end -}}

{{/* (list $ PROGRAM): the name of the account of "manager" or "agent". */}}
{{- define "davit.account" -}}
{{- dig "serviceAccount" "name" "" (get (first .).Values (last .)) | default (print "davit-" (last .)) -}}
{{- end -}}

{{/*
(list $ PATH): the objects of a base file, with the accounts that the values name. Cluster-wide roles get the
namespace as a suffix, so that two agents can share a worker; not those that others find by name.
*/}}
{{- define "davit.objects" -}}
{{- $root := first . }}
{{- $namespace := $root.Release.Namespace }}
{{- $programs := dict "davit-manager" "manager" "davit-agent" "agent" }}
{{- range splitList "\n---\n" (include "davit.base" .) }}
{{- $object := fromYaml . }}
{{- $name := $object.metadata.name }}
{{- $wanted := true }}
{{- if and (hasPrefix "ClusterRole" $object.kind) (ne $namespace "davit-system")
           (not (has $name (list "davit-installation" "davit-metrics-reader"))) }}
{{- $_ := set $object.metadata "name" (print $name "-" $namespace) }}
{{- with $object.roleRef }}{{ $_ := set . "name" $object.metadata.name }}{{ end }}
{{- end }}
{{- range $subject := $object.subjects }}
{{- with get $programs $subject.name }}{{ $_ := set $subject "name" (include "davit.account" (list $root .)) }}{{ end }}
{{- end }}
{{- if and (eq $object.kind "ServiceAccount") (hasKey $programs $name) }}
{{- $values := get $root.Values (get $programs $name) }}
{{- $wanted = dig "serviceAccount" "create" true $values }}
{{- $_ := set $object.metadata "name" (include "davit.account" (list $root (get $programs $name))) }}
{{- with dig "serviceAccount" "annotations" dict $values }}{{ $_ := set $object.metadata "annotations" . }}{{ end }}
{{- end }}
{{- if eq $object.kind "ServiceMonitor" }}
{{- $values := $root.Values.manager.metrics.serviceMonitor }}
{{- with $values.labels }}{{ $_ := set $object.metadata "labels" . }}{{ end }}
{{- with $values.interval }}{{ $_ := set (first $object.spec.endpoints) "interval" . }}{{ end }}
{{- end }}
{{- if $wanted }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- end -}}

{{/* (list OBJECT VALUES KEY…): adds each of these lists of the values to the object's own. A volume or a variable
replaces its namesake. */}}
{{- define "davit.extend" -}}
{{- $object := index . 0 }}{{ $values := index . 1 }}
{{- range $key := slice . 2 }}
{{- with $added := get $values $key }}
{{- $own := get $object $key | default list }}
{{- if has $key (list "volumes" "env") }}
{{- range $old := $own }}{{ range $added }}
{{- if eq .name $old.name }}{{ $own = without $own $old }}{{ end }}
{{- end }}{{ end }}
{{- end }}
{{- $_ := set $object $key (concat $own $added) }}
{{- end }}
{{- end }}
{{- end -}}

{{/* (list $ DEPLOYMENT PROGRAM): applies the values that both programs have. */}}
{{- define "davit.deployment" -}}
{{- $root := index . 0 }}{{ $deployment := index . 1 }}{{ $values := get $root.Values (index . 2) }}
{{- $image := $root.Values.image }}
{{- $template := $deployment.spec.template }}
{{- $pod := $template.spec }}
{{- $container := first $pod.containers }}

{{- $version := print ":" (default $root.Chart.AppVersion $image.tag) }}
{{- with $image.digest }}{{ $version = print "@" . }}{{ end }}
{{- $_ := set $container "image" (print $image.repository $version) }}
{{- with $image.pullPolicy }}{{ $_ = set $container "imagePullPolicy" . }}{{ end }}
{{- include "davit.extend" (list $container $values "args" "env" "envFrom" "volumeMounts") }}
{{- $_ = mergeOverwrite $container.resources (default dict $values.resources) }}
{{- $_ = mergeOverwrite $container.securityContext (default dict $values.securityContext) }}

{{- /* The chart's own labels and annotations win: the selector and the rollout depend on them. */}}
{{- with $values.podLabels }}{{ $_ = merge $template.metadata (dict "labels" .) }}{{ end }}
{{- with $values.podAnnotations }}{{ $_ = merge $template.metadata (dict "annotations" .) }}{{ end }}
{{- $_ = set $pod "serviceAccountName" (include "davit.account" (list $root (index . 2))) }}
{{- $_ = mergeOverwrite $pod.securityContext (default dict $values.podSecurityContext) }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
{{- with get $values $key }}{{ $_ = set $pod $key . }}{{ end }}
{{- end }}
{{- include "davit.extend" (list $pod $values "volumes" "initContainers") }}
{{- $other := default dict $values.pod }}
{{- include "davit.extend" (list $pod $other "volumes" "initContainers") }}
{{- $_ = mergeOverwrite $pod (omit $other "volumes" "initContainers") }}
{{- with $image.pullSecrets }}{{ $_ = set $pod "imagePullSecrets" . }}{{ end }}
---
{{ toYaml $deployment }}
{{- end -}}
