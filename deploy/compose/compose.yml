# Saccade on one host, with Prometheus and Grafana: docker compose -f deploy/compose/compose.yml up
#
# All four share the host's network and listen on loopback, so nothing needs a token.
#   http://127.0.0.1:7470  Saccade     http://127.0.0.1:3000  Grafana     :9090  Prometheus
name: saccade

x-service: &service
  network_mode: host
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-image: &image
  image: localhost/saccade:0.1.0
  build: {context: ../.., dockerfile: deploy/Containerfile}
  read_only: true

services:
  collector:
    <<: [*service, *image]
    command: [saccade-collector, --data, /var/lib/saccade-collector]
    volumes: ["collector:/var/lib/saccade-collector"]
    tmpfs: [/tmp]
    mem_limit: 4g

  agent:
    <<: [*service, *image]
    command: [saccade-agent, --collector, "http://127.0.0.1:7470", --state-dir, /var/lib/saccade-agent,
              --listen, "127.0.0.1:7471"]
    user: "0:0"
    pid: host
    # With Debian's or Ubuntu's kernel, add SYS_ADMIN or set kernel.perf_event_paranoid to 2.
    cap_add: [BPF, PERFMON, SYSLOG, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE]
    security_opt: ["no-new-privileges:true", "apparmor:unconfined", "label:disable"]
    volumes: ["agent:/var/lib/saccade-agent", "/sys/fs/cgroup:/sys/fs/cgroup:ro"]
    mem_limit: 512m
    ulimits: {memlock: -1}  # for Linux 5.10
    depends_on: [collector]

  prometheus:
    <<: *service
    image: prom/prometheus:v2.53.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus,
              "--web.listen-address=127.0.0.1:9090"]
    volumes:
      - prometheus:/prometheus
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    <<: *service
    image: grafana/grafana:11.1.0
    environment: {GF_SERVER_HTTP_ADDR: 127.0.0.1}
    volumes:
      - grafana:/var/lib/grafana
      - ./datasources.yml:/etc/grafana/provisioning/datasources/saccade.yml:ro
      - ./dashboards.yml:/etc/grafana/provisioning/dashboards/saccade.yml:ro
      - ../grafana:/etc/grafana/saccade:ro

volumes: {collector: {}, agent: {}, prometheus: {}, grafana: {}}
