{{- /* The roles of deploy/rbac.yaml, cut down to `rbac.actions`. Their names are unique in the cluster. */}}
{{- $actions := .Values.rbac.actions }}
{{- $name := printf "%s:%s" .Release.Namespace (include "weir.name" .) }}
{{- $marks := or (has "label" $actions) (has "annotate" $actions) }}
{{- $fences := has "patch-networkpolicy" $actions }}
{{- if .Values.rbac.namespaces }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}:actions
  labels: {{- include "weir.labels" . | nindent 4 }}
rules:
  {{- if or $marks $fences }}
  {{- $verbs := ternary "[get, patch]" "[get]" $marks }}
  - apiGroups: [""]
    resources: [pods, services, configmaps, replicationcontrollers]
    verbs: {{ $verbs }}
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets]
    verbs: {{ $verbs }}
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: {{ $verbs }}
  {{- end }}
  {{- if or (has "evict" $actions) (has "revoke-sa-token" $actions) }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  {{- end }}
  {{- if has "evict" $actions }}
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- end }}
  {{- if or $marks $fences }}
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, patch]
  {{- end }}
  {{- if has "revoke-sa-token" $actions }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, delete]
  {{- end }}
{{- end }}
{{- range .Values.rbac.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}:actions
  namespace: {{ quote . }}
  labels: {{- include "weir.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}:actions
subjects:
  - kind: ServiceAccount
    name: {{ include "weir.name" $ }}
    namespace: {{ quote $.Release.Namespace }}
{{- end }}
{{- if .Values.rbac.clusterScoped }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}:cluster-labels
  labels: {{- include "weir.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes, namespaces]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}:cluster-labels
  labels: {{- include "weir.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}:cluster-labels
subjects:
  - kind: ServiceAccount
    name: {{ include "weir.name" . }}
    namespace: {{ quote .Release.Namespace }}
{{- end }}
