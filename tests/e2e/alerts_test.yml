# For `promtool test rules`: all is well for 25 hours, and then all goes wrong.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'up{job="saccade"}', values: 1+0x300 0+0x12}
      - {series: 'saccade_batches_total{result="failed"}', values: 0+0x300 1+1x12}
      - {series: 'saccade_refusals_total{reason="quota"}', values: 0+0x300 1+1x12}
      - {series: 'saccade_refusals_total{reason="route"}', values: 0+1x313}
      - {series: 'saccade_fleet_host_trouble{host="a",state="silent"}', values: _x301 1+0x12}
      - {series: 'saccade_agent_upgrade_costlier{version="2",previous="1"}', values: 0+0x300 1+0x12}
      - {series: 'saccade_config_versions{state="rolled_back"}', values: 2+0x310 3+0x2}
      - {series: 'saccade_config_versions{state="promoted"}', values: 0+1x313}
      - {series: saccade_cluster_has_judge, values: 1+0x300 0+0x12}
      - {series: saccade_samples_total, values: 0+1000x313}
      - {series: saccade_fleet_lost_samples_total, values: 0+1x300 400+100x12}
      - series: saccade_function_cpu_seconds_total{service="api",function="parse"}
        values: 0+300x300 91500+1500x12
      - series: saccade_function_cpu_seconds_total{service="api",function="[other]"}
        values: 0+1500x313
    promql_expr_test:
      - {expr: ALERTS, eval_time: 25h, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 26h
        exp_samples:
          - {labels: '{alertname="SaccadeCollectorDown"}', value: 1}
          - {labels: '{alertname="SaccadeStoreFailing"}', value: 1}
          - {labels: '{alertname="SaccadeJudgeAway"}', value: 1}
          - {labels: '{alertname="SaccadeBatchesRefused"}', value: 1}
          - {labels: '{alertname="SaccadeHostInTrouble"}', value: 1}
          - {labels: '{alertname="SaccadeAgentCostlier"}', value: 1}
          - {labels: '{alertname="SaccadePushRolledBack"}', value: 1}
          - {labels: '{alertname="SaccadeSamplesLost"}', value: 1}
          - {labels: '{alertname="SaccadeFunctionGrew"}', value: 1}
