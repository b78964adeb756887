image:
  # Build deploy/Containerfile, and push it to a registry of yours.
  repository: localhost/saccade
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret with tls.crt, tls.key, ca.crt, ingest.token, read.token and admin.token. Without one, the
# chart makes these at installation and keeps them. Tools that only render charts need it named.
existingSecret: ""

agent:
  enabled: true
  # Any of the agent's settings, as in its file. `collector` replaces this chart's.
  settings: {}
  # Labels of pods to copy, each KEY or LABEL=KEY.
  podLabels: []
  # Nodes whose kernel.perf_event_paranoid is above 2, as with Debian and Ubuntu, need this.
  sysAdmin: false
  # On the node, so that waiting batches outlive the pod.
  stateDir: /var/lib/saccade-agent
  resources:
    requests: {cpu: 20m, memory: 96Mi}
    limits: {cpu: "1", memory: 512Mi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  priorityClassName: ""
  podAnnotations: {}

collector:
  enabled: true
  # More than one takes ClickHouse. The first judges rollouts.
  replicas: 1
  # Such as ["--retention", "14d"]. Nodes whose kernel has no IPv6 need "--listen=0.0.0.0:7470".
  flags: []
  # More DNS names or addresses for the certificate that the chart makes at installation.
  names: []
  clickhouse:
    # A URL for each shard, such as clickhouse+https://db-1a,db-1b/saccade. With none, SQLite.
    shards: []
    # A Secret whose `login` is USER:PASSWORD.
    credentialsSecret: ""
    # A Secret with ca.crt.
    caSecret: ""
  # For the store, or with ClickHouse only for debug files.
  volume:
    size: 50Gi
    storageClass: ""
  serviceType: ClusterIP
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {cpu: "4", memory: 4Gi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  podAnnotations: {}
