# Each alert fires for n1 alone, and is quiet at another time.
rule_files: [../../examples/alerts.yml]
evaluation_interval: 10m
tests:
  - interval: 10m
    input_series:
      - {series: 'tp_validate_last_drain_timestamp_seconds{instance="n1"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 2h, alertname: TpValidateNodeDrained}
      - eval_time: 30m
        alertname: TpValidateNodeDrained
        exp_alerts:
          - exp_labels: {instance: n1, severity: warning}
            exp_annotations:
              summary: A faulty node was drained. Read its story with tp-validate history.
  - interval: 10m
    input_series:
      - {series: 'tp_validate_last_drain_limit_timestamp_seconds{instance="n1"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 2h, alertname: TpValidateDrainLimitReached}
      - eval_time: 30m
        alertname: TpValidateDrainLimitReached
        exp_alerts:
          - exp_labels: {instance: n1, severity: critical}
            exp_annotations:
              summary: A faulty node stays in service, since max-drained is reached.
  - interval: 10m
    input_series:
      - {series: 'tp_validate_last_exit_status{instance="n1",when="prolog"}', values: 5x9}
      - {series: 'tp_validate_last_exit_status{instance="n2",when="prolog"}', values: 5 0x9}
    alert_rule_test:
      - {eval_time: 0m, alertname: TpValidatePrologsUntested}
      - eval_time: 40m
        alertname: TpValidatePrologsUntested
        exp_alerts:
          - exp_labels: {instance: n1, severity: warning, when: prolog}
            exp_annotations:
              summary: The node's prologs test nothing. Run tp-validate doctor there.
  - interval: 10m
    input_series:
      - {series: 'tp_validate_last_history_usable{instance="n1"}', values: 0x9}
      - {series: 'tp_validate_last_history_usable{instance="n2"}', values: 0 1x9}
    alert_rule_test:
      - {eval_time: 0m, alertname: TpValidateHistoryUnusable}
      - eval_time: 40m
        alertname: TpValidateHistoryUnusable
        exp_alerts:
          - exp_labels: {instance: n1, severity: warning}
            exp_annotations:
              summary: The node's history is damaged or out of reach. Run tp-validate doctor there.
  - interval: 10m
    input_series:
      - {series: 'tp_validate_last_run_timestamp_seconds{instance="n1",when="prolog"}', values: 0x160}
      - {series: 'tp_validate_last_run_timestamp_seconds{instance="n2",when="prolog"}', values: 0x160}
      - {series: 'tp_validate_last_run_timestamp_seconds{instance="n2",when="health"}', values: 0+600x160}
    alert_rule_test:
      - {eval_time: 23h, alertname: TpValidateNodeSilent}
      - eval_time: 25h
        alertname: TpValidateNodeSilent
        exp_alerts:
          - exp_labels: {instance: n1, severity: warning}
            exp_annotations:
              summary: No test has run on the node for a day.
