# For a Prometheus that scrapes the collector's /metrics as the job "saccade".
groups:
  - name: saccade
    rules:
      - alert: SaccadeCollectorDown
        expr: up{job="saccade"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The collector does not answer. Agents keep batches until their spools are full.

      - alert: SaccadeStoreFailing
        expr: >-
          increase(saccade_batches_total{result="failed"}[10m]) > 0
          or ignoring (result) increase(saccade_upkeep_failures_total[10m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The collector cannot write its store. See its log, and its disk.

      - alert: SaccadeJudgeAway
        expr: saccade_cluster_has_judge == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: This collector hears from no judge, so pushes, roll-ups and retention wait.

      - alert: SaccadeBatchesRefused
        expr: >-
          increase(saccade_refusals_total{reason=~"bad_batch|too_large|too_old|quota|other_host"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Batches are refused for good, as {{ $labels.reason }}. Run saccade fleet.

      - alert: SaccadeHostInTrouble
        expr: saccade_fleet_host_trouble == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} is {{ $labels.state }}. Run saccade fleet."

      - alert: SaccadeAgentCostlier
        expr: saccade_agent_upgrade_costlier == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Agent {{ $labels.version }} costs more than {{ $labels.previous }} did. Run saccade fleet.

      - alert: SaccadePushRolledBack
        expr: delta(saccade_config_versions{state=~"rolled_back|inconclusive"}[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: Pushed settings were taken back. Run saccade config history.

      - alert: SaccadeSamplesLost
        expr: rate(saccade_fleet_lost_samples_total[15m]) > 0.01 * rate(saccade_samples_total[15m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the samples are lost. Run saccade overhead --by host.

      - alert: SaccadeFunctionGrew
        # By share, so that more traffic does not count, and against the same time yesterday.
        expr: >-
          service_function:saccade_share:rate30m > 2 * (service_function:saccade_share:rate30m offset 1d)
          and service_function:saccade_share:rate30m > 0.1
          and sum by (service, function) (rate(saccade_function_cpu_seconds_total{function!="[other]"}[30m])) > 0.5
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "The share of {{ $labels.function }} in {{ $labels.service }} has doubled. Run saccade diff."

      - record: service_function:saccade_share:rate30m
        expr: >-
          sum by (service, function) (rate(saccade_function_cpu_seconds_total[30m]))
          / on (service) group_left sum by (service) (rate(saccade_function_cpu_seconds_total[30m]))
