global: {scrape_interval: 15s}
rule_files: [alerts.yml]
scrape_configs:
  - job_name: saccade
    static_configs: [{targets: ["127.0.0.1:7470"]}]
  - job_name: saccade-agent
    static_configs: [{targets: ["127.0.0.1:7471"]}]
