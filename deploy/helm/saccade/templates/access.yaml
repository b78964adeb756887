{{- if not .Values.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "saccade.secret" .)).data }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "saccade.metadata" (list . "access") | nindent 2 }}
data:
  {{- if $kept }}
  {{- toYaml $kept | nindent 2 }}
  {{- else }}
  {{- $host := include "saccade.host" . }}
  {{- $ca := genCA "Saccade" 3650 }}
  {{- /* The last two are for `kubectl port-forward`. */}}
  {{- $names := concat (list $host) .Values.collector.names (list "localhost") }}
  {{- $certificate := genSignedCert "saccade-collector" (list "127.0.0.1") $names 3650 $ca }}
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
  {{- range list "ingest" "read" "admin" }}
  {{ . }}.token: {{ randAlphaNum 48 | b64enc }}
  {{- end }}
  {{- end }}
{{- end }}
