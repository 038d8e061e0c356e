# Prometheus rules for the file that `metrics` names. tests/data/alerts-test.yml checks them.
groups:
  - name: tp-validate
    rules:
      - alert: TpValidateNodeDrained
        expr: time() - tp_validate_last_drain_timestamp_seconds < 3600
        labels: {severity: warning}
        annotations:
          summary: A faulty node was drained. Read its story with tp-validate history.
      - alert: TpValidateDrainLimitReached
        expr: time() - tp_validate_last_drain_limit_timestamp_seconds < 3600
        labels: {severity: critical}
        annotations:
          summary: A faulty node stays in service, since max-drained is reached.
      - alert: TpValidatePrologsUntested
        expr: tp_validate_last_exit_status{when="prolog"} == 5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The node's prologs test nothing. Run tp-validate doctor there.
      - alert: TpValidateHistoryUnusable
        expr: tp_validate_last_history_usable == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The node's history is damaged or out of reach. Run tp-validate doctor there.
      # Without a health check, allow for your longest job.
      - alert: TpValidateNodeSilent
        expr: time() - max without (when) (tp_validate_last_run_timestamp_seconds) > 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: No test has run on the node for a day.
