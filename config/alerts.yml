# Prometheus alert rules for ascdump. List this file under rule_files, and scrape the daemons as the job "ascdump".
#
# A daemon reads its backlog before it is first scraped, and increase() cannot see that. So some rules also take the
# whole count of a daemon that is under ten minutes old.
groups:
  - name: ascdump-jobs
    rules:
      - alert: AscdumpAssertFailed
        expr: >
          increase(ascdump_asserts_total[10m]) > 0
          or ascdump_asserts_total > 0 and on (job, instance) time() - process_start_time_seconds < 600
        labels: {severity: critical}
        annotations:
          summary: "A kernel failed an assert in {{ $labels.source }} on {{ $labels.instance }}."
          description: "See it with: ascdump tail --since 15m --kind assert"

      - alert: AscdumpNaN
        expr: >
          increase(ascdump_nan_tensors_total[10m]) > 0
          or ascdump_nan_tensors_total > 0 and on (job, instance) time() - process_start_time_seconds < 600
        labels: {severity: warning}
        annotations:
          summary: "A kernel dumped a tensor with a NaN in {{ $labels.source }} on {{ $labels.instance }}."
          description: "'ascdump runs' shows which run has it, and 'ascdump check' the first tensor."

  - name: ascdump
    rules:
      - alert: AscdumpDown
        expr: up{job="ascdump"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Files wait for it; rings do not."

      - alert: AscdumpSourceStuck
        expr: ascdump_source_up == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.source }} on {{ $labels.instance }} is stuck. Check the file system that it reads."

      - alert: AscdumpStoreFull
        expr: ascdump_store_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} is full. Rings and the hook lose records until there is room."

      - alert: AscdumpUnsentMessagesRemoved
        expr: increase(ascdump_retention_unsent_messages_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Retention on {{ $labels.instance }} removed messages that were never sent. Raise store.max_size."

      - alert: AscdumpNoBroker
        expr: ascdump_broker_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no broker. Messages wait in its store."

      - alert: AscdumpOutboxBehind
        expr: ascdump_outbox_age_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind on {{ $labels.topic }}."

      - alert: AscdumpPublishesRefused
        expr: increase(ascdump_refused_messages_total[10m]) + increase(ascdump_oversize_messages_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The broker does not take messages of {{ $labels.instance }}. Check its access rules and size limit."

      - alert: AscdumpLosses
        expr: >
          increase(ascdump_losses_total[10m]) > 0
          or ascdump_losses_total > 0 and on (job, instance) time() - process_start_time_seconds < 600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} on {{ $labels.instance }} lost output: {{ $labels.reason }}."

      - alert: AscdumpRingNearlyFull
        expr: ascdump_ring_fill_ratio > 0.9
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A ring of {{ $labels.source }} on {{ $labels.instance }} stays full, which slows its kernel."

      - alert: AscdumpReloadRefused
        expr: ascdump_reload_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a reload and runs on its old configuration. See its log."
