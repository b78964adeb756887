{{- if .Values.agent.enabled }}
{{- $name := print (include "saccade.name" .) "-agent" }}
{{- $hasAppArmorField := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "saccade.metadata" (list . "agent") | nindent 2 }}
data:
  agent.yml: |
    {{- include "saccade.agentSettings" . | nindent 4 }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "saccade.metadata" (list . "agent") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "saccade.selector" (list . "agent") | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        {{- include "saccade.selector" (list . "agent") | nindent 8 }}
      annotations:
        checksum/settings: {{ include "saccade.agentSettings" . | sha256sum | quote }}
        {{- if not $hasAppArmorField }}
        container.apparmor.security.beta.kubernetes.io/agent: unconfined
        {{- end }}
        {{- with .Values.agent.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      hostPID: true
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.agent.nodeSelector }}
      tolerations: {{ toJson .Values.agent.tolerations }}
      priorityClassName: {{ quote .Values.agent.priorityClassName }}
      containers:
        - name: agent
          {{- include "saccade.image" . | nindent 10 }}
          command:
            - saccade-agent
            - --config=/etc/saccade/settings/agent.yml
            - --kubernetes-node=$(NODE)
            - --host=$(NODE)
            - --state-dir=/var/lib/saccade-agent
            - --listen=[$(POD_IP)]:7471
          env:
            - name: NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: health, containerPort: 7471}
          startupProbe:
            httpGet: {path: /livez, port: health}
            periodSeconds: 5
            failureThreshold: 24
          livenessProbe:
            httpGet: {path: /livez, port: health}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 30
            timeoutSeconds: 5
          resources: {{ toJson .Values.agent.resources }}
          securityContext:
            # Kubernetes gives capabilities to no other user.
            runAsUser: 0
            runAsGroup: 0
            privileged: false
            allowPrivilegeEscalation: {{ .Values.agent.sysAdmin }}
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, SYSLOG, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE{{ if .Values.agent.sysAdmin }}, SYS_ADMIN{{ end }}]
            seccompProfile: {type: RuntimeDefault}
            # The usual profiles would hide other pods' and the node's files, and so their names.
            seLinuxOptions: {type: spc_t}
            {{- if $hasAppArmorField }}
            appArmorProfile: {type: Unconfined}
            {{- end }}
          volumeMounts:
            - {name: settings, mountPath: /etc/saccade/settings, readOnly: true}
            - {name: access, mountPath: /etc/saccade/access, readOnly: true}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: state, mountPath: /var/lib/saccade-agent}
      volumes:
        - name: settings
          configMap: {name: {{ $name }}}
        - name: access
          secret:
            secretName: {{ include "saccade.secret" . }}
            items:
              - {key: ingest.token, path: ingest.token}
              - {key: ca.crt, path: ca.crt}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: state
          hostPath: {path: {{ quote .Values.agent.stateDir }}, type: DirectoryOrCreate}
{{- end }}
