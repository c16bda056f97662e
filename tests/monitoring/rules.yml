# For promtool, a sample a minute. An old daemon is well for 10 minutes, ill in every way for 10, and well again.
rule_files: [../../config/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="ascdump", instance="a"}', values: -9999x40}
      - {series: 'up{job="ascdump", instance="a"}', values: 1x10 0x9 1x19}
      - {series: 'ascdump_source_up{job="ascdump", instance="a"}', values: 1x10 0x9 1x19}
      - {series: 'ascdump_broker_connected{job="ascdump", instance="a"}', values: 1x10 0x9 1x19}
      - {series: 'ascdump_reload_ok{job="ascdump", instance="a"}', values: 1x10 0x9 1x19}
      - {series: 'ascdump_store_full{job="ascdump", instance="a"}', values: 0x10 1x9 0x19}
      - {series: 'ascdump_ring_fill_ratio{job="ascdump", instance="a"}', values: 0.5x10 1x9 0.5x19}
      - {series: 'ascdump_outbox_age_seconds{job="ascdump", instance="a"}', values: 0x10 60+60x9 0x19}
      - {series: 'ascdump_asserts_total{job="ascdump", instance="a"}', values: 3x10 4x29}
      - {series: 'ascdump_nan_tensors_total{job="ascdump", instance="a"}', values: 3x10 4x29}
      - {series: 'ascdump_losses_total{job="ascdump", instance="a"}', values: 3x10 4x29}
      - {series: 'ascdump_retention_unsent_messages_total{job="ascdump", instance="a"}', values: 3x10 4x29}
      - {series: 'ascdump_refused_messages_total{job="ascdump", instance="a"}', values: 3x10 4x29}
      - {series: 'ascdump_oversize_messages_total{job="ascdump", instance="a"}', values: 0x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="AscdumpAssertFailed"}', value: 1}
          - {labels: '{alertname="AscdumpNaN"}', value: 1}
          - {labels: '{alertname="AscdumpDown"}', value: 1}
          - {labels: '{alertname="AscdumpSourceStuck"}', value: 1}
          - {labels: '{alertname="AscdumpStoreFull"}', value: 1}
          - {labels: '{alertname="AscdumpUnsentMessagesRemoved"}', value: 1}
          - {labels: '{alertname="AscdumpNoBroker"}', value: 1}
          - {labels: '{alertname="AscdumpOutboxBehind"}', value: 1}
          - {labels: '{alertname="AscdumpPublishesRefused"}', value: 1}
          - {labels: '{alertname="AscdumpLosses"}', value: 1}
          - {labels: '{alertname="AscdumpRingNearlyFull"}', value: 1}
          - {labels: '{alertname="AscdumpReloadRefused"}', value: 1}
      - {expr: ALERTS, eval_time: 25m, exp_samples: []}
