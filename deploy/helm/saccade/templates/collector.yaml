{{- with .Values.collector }}
{{- if .enabled }}
{{- $name := print (include "saccade.name" $) "-collector" }}
{{- if and (gt (int .replicas) 1) (not .clickhouse.shards) }}
{{- fail "collectors cannot share SQLite; give collector.clickhouse.shards, or keep collector.replicas at 1" }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "saccade.metadata" (list $ "collector") | nindent 2 }}
spec:
  type: {{ .serviceType }}
  selector:
    {{- include "saccade.selector" (list $ "collector") | nindent 4 }}
  ports:
    - {name: https, port: 7470, targetPort: https}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "saccade.metadata" (list $ "collector") | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ .replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "saccade.selector" (list $ "collector") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "saccade.selector" (list $ "collector") | nindent 8 }}
      annotations: {{ toJson .podAnnotations }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      nodeSelector: {{ toJson .nodeSelector }}
      tolerations: {{ toJson .tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 7470
        runAsGroup: 7470
        fsGroup: 7470
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: collector
          {{- include "saccade.image" $ | nindent 10 }}
          command:
            - saccade-collector
            - --listen=[::]:7470
            - --data=/var/lib/saccade-collector/data
            - --tls-cert=/etc/saccade/access/tls.crt
            - --tls-key=/etc/saccade/access/tls.key
            {{- range list "ingest" "read" "admin" }}
            - --{{ . }}-token-file=/etc/saccade/access/{{ . }}.token
            {{- end }}
            {{- range .clickhouse.shards }}
            - {{ print "--store=" . | quote }}
            {{- end }}
            {{- if .clickhouse.shards }}
            - --name=$(POD)
            - --judge={{ $name }}-0
            {{- end }}
            {{- if .clickhouse.credentialsSecret }}
            - --store-credentials=/etc/saccade/store-login/login
            {{- end }}
            {{- if .clickhouse.caSecret }}
            - --store-ca-file=/etc/saccade/store-ca/ca.crt
            {{- end }}
            {{- range .flags }}
            - {{ replace "$" "$$" . | quote }}
            {{- end }}
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: https, containerPort: 7470}
          # Upgrading a large store may take an hour.
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 5
            failureThreshold: 720
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          resources: {{ toJson .resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /var/lib/saccade-collector}
            - {name: tmp, mountPath: /tmp}
            - {name: access, mountPath: /etc/saccade/access, readOnly: true}
            {{- if .clickhouse.credentialsSecret }}
            - {name: store-login, mountPath: /etc/saccade/store-login, readOnly: true}
            {{- end }}
            {{- if .clickhouse.caSecret }}
            - {name: store-ca, mountPath: /etc/saccade/store-ca, readOnly: true}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: access
          secret: {secretName: {{ include "saccade.secret" $ }}, defaultMode: 288}
        {{- with .clickhouse.credentialsSecret }}
        - name: store-login
          secret: {secretName: {{ quote . }}, defaultMode: 288}
        {{- end }}
        {{- with .clickhouse.caSecret }}
        - name: store-ca
          secret: {secretName: {{ quote . }}}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .volume.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .volume.size }}}
{{- end }}
{{- end }}
