{{- define "weir.name" -}}
{{ contains "weir" .Release.Name | ternary .Release.Name (printf "%s-weir" .Release.Name) }}
{{- end }}

{{- define "weir.selector" -}}
app.kubernetes.io/name: weir
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "weir.labels" -}}
{{ include "weir.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of an object that is named after the release. */}}
{{- define "weir.metadata" -}}
name: {{ include "weir.name" . }}
namespace: {{ quote .Release.Namespace }}
labels: {{- include "weir.labels" . | nindent 2 }}
{{- end }}

{{/* Takes the root, a variable's name, and the name of the setting that gives its value or its Secret. */}}
{{- define "weir.secretVariable" -}}
{{- $root := index . 0 }}
{{- $setting := get $root.Values (index . 2) -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef:
      name: {{ $setting.existingSecret | default (include "weir.name" $root) | quote }}
      key: {{ $setting.value | empty | ternary $setting.key (index . 2) | quote }}
{{- end }}
