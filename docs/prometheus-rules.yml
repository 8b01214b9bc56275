# Alert rules for a sapflow service. Name this file under `rule_files` in prometheus.yml.
# guides/monitoring.md says what each warning means, and what to do about it.
groups:
  - name: sapflow-drift
    rules:
      - alert: SapflowDrift
        # The counter catches a break that begins and ends between two scrapes.
        expr: sapflow_drift_broken == 1 or increase(sapflow_drift_breaks_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Drift in {{ $labels.measure }}{{ with $labels.column }} of the column {{ . }}{{ end }}"
          description: "GET /drift has both figures."
      - alert: SapflowLabelsStopped
        expr: sapflow_labels_stopped == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Rows keep coming, and labels do not"

  - name: sapflow-stream
    rules:
      - alert: SapflowStreamBehind
        expr: sapflow_lag_seconds > 3600 or sapflow_behind_seconds > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The stream runs {{ $value | humanizeDuration }} behind the clock"
      - alert: SapflowOffsetsRestarted
        expr: sapflow_restarted_producers > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A producer's offsets have started again, and its events are skipped as duplicates"
      - alert: SapflowLimitNear
        expr: sapflow_limit_used >= 0.8 * (sapflow_limit >= 10)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The limit on {{ $labels.limit }} is nearly reached"

  - name: sapflow-models
    rules:
      - alert: SapflowModelRefused
        expr: sapflow_model_refused == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "New models are worse than the one in use, and are not put to use"
      - alert: SapflowModelPinned
        expr: sapflow_model_pinned == 1
        for: 7d
        labels: {severity: info}
        annotations:
          summary: "The model has been pinned for a week, and has learned nothing"
      - alert: SapflowRetrainingFails
        expr: increase(sapflow_retraining_failures_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A retraining run has failed"

  - name: sapflow-service
    rules:
      - alert: SapflowNotReady
        expr: sapflow_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The service is not ready, and GET /healthz says why"
      - alert: SapflowCannotWrite
        expr: sapflow_journal_stalled == 1 or sapflow_record_stalled == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The journal or the record of answers cannot be written"
      - alert: SapflowNoLeader
        expr: max by (job) (sapflow_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No service leads, so no event is taken"
      - alert: SapflowNoStandby
        expr: count by (job) (sapflow_leader) < 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No standby is there to take over"
      - alert: SapflowBusy
        expr: sapflow_busy_seconds > 60
        labels: {severity: warning}
        annotations:
          summary: "The engine has been at one piece of work for {{ $value | humanizeDuration }}"
