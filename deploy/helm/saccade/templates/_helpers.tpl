{{/* Short enough for a StatefulSet, whose name goes into a label with a hash. */}}
{{- define "saccade.name" -}}
{{ ternary .Release.Name (print .Release.Name "-saccade") (contains "saccade" .Release.Name) | trunc 42 | trimSuffix "-" }}
{{- end }}

{{/* These two take a list of the top scope and a component. */}}
{{- define "saccade.selector" -}}
app.kubernetes.io/name: saccade
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "saccade.metadata" -}}
name: {{ include "saccade.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "saccade.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "saccade.image" -}}
image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "saccade.secret" -}}
{{ .Values.existingSecret | default (print (include "saccade.name" .) "-access") }}
{{- end }}

{{- define "saccade.host" -}}
{{ include "saccade.name" . }}-collector.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "saccade.agentSettings" -}}
{{- if not (or .Values.collector.enabled (and .Values.agent.settings.collector .Values.existingSecret)) }}
{{- fail "without this chart's collector, give agent.settings.collector, and existingSecret with its ingest.token and ca.crt" }}
{{- end }}
{{- $ours := dict
  "collector" (printf "https://%s:7470" (include "saccade.host" .))
  "token-file" "/etc/saccade/access/ingest.token"
  "ca-file" "/etc/saccade/access/ca.crt"
  "pod-label" .Values.agent.podLabels }}
{{- mergeOverwrite $ours (deepCopy .Values.agent.settings) | toYaml }}
{{- end }}
