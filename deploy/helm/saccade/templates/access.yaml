{{- if not .Values.existingSecret }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (include "saccade.secret" .) }}
{{- $wanted := .Values.collector.names | sortAlpha | join "," }}
{{- if and $kept (ne $wanted (dig "metadata" "annotations" "saccade/names" "" $kept)) }}
{{- fail (printf "the certificate lacks a change of collector.names; name an existingSecret, or delete the Secret %s to get new tokens and certificates" (include "saccade.secret" .)) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "saccade.metadata" (list . "access") | nindent 2 }}
  annotations:
    saccade/names: {{ quote $wanted }}
data:
  {{- if $kept }}
  {{- toYaml $kept.data | nindent 2 }}
  {{- else }}
  {{- $host := include "saccade.host" . }}
  {{- $ca := genCA "Saccade" 3650 }}
  {{- /* Loopback is for `kubectl port-forward`. */}}
  {{- $names := list $host "localhost" }}
  {{- $addresses := list "127.0.0.1" }}
  {{- range .Values.collector.names }}
  {{- if regexMatch "^[0-9.]+$|:" . }}
  {{- $addresses = append $addresses . }}
  {{- else }}
  {{- $names = append $names . }}
  {{- end }}
  {{- end }}
  {{- $certificate := genSignedCert "saccade-collector" $addresses $names 3650 $ca }}
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
  {{- range list "ingest" "read" "admin" }}
  {{ . }}.token: {{ randAlphaNum 48 | b64enc }}
  {{- end }}
  {{- end }}
{{- end }}
