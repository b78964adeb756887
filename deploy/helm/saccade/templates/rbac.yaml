{{- if .Values.agent.enabled }}
{{- $name := print (include "saccade.name" .) "-agent" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "saccade.metadata" (list . "agent") | nindent 2 }}
---
# RBAC cannot limit this to one node's pods; the agent asks for no others.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Namespace }}-{{ $name }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Namespace }}-{{ $name }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Namespace }}-{{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
