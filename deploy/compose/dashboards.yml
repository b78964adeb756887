apiVersion: 1
providers:
  - {name: Saccade, type: file, options: {path: /etc/grafana/saccade}}
