# Run with: promtool test rules monitoring/alerts.test.yml
#
# Each check lists every alert that fires, so it also proves that the others stay quiet.
rule_files: [alerts.yml]
evaluation_interval: 30s

tests:
  - name: Everything just inside its limit is quiet
    interval: 30s
    input_series:
      - series: lock_wait_duration_seconds_bucket{lock_key="order:{id}", acquired="true", le="0.5"}
        values: 0+991x20
      - series: lock_wait_duration_seconds_bucket{lock_key="order:{id}", acquired="true", le="2"}
        values: 0+1000x20
      - series: lock_wait_duration_seconds_bucket{lock_key="order:{id}", acquired="true", le="10"}
        values: 0+1000x20
      - series: lock_wait_duration_seconds_bucket{lock_key="order:{id}", acquired="true", le="+Inf"}
        values: 0+1000x20
      - series: lock_hold_duration_seconds_bucket{lock_key="order:{id}", le="10"}
        values: 0+991x20
      - series: lock_hold_duration_seconds_bucket{lock_key="order:{id}", le="30"}
        values: 0+1000x20
      - series: lock_hold_duration_seconds_bucket{lock_key="order:{id}", le="+Inf"}
        values: 0+1000x20
      - series: lock_acquired_total{lock_key="order:{id}"}
        values: 0+951x20
      - series: lock_acquire_failed_total{lock_key="order:{id}", reason="timeout"}
        values: 0+49x20
      - series: lock_store_requests_total{store="default"}
        values: 0+1000x20
      - series: lock_store_errors_total{store="default"}
        values: 0+9x20
      - series: lock_lost_total{lock_key="order:{id}"}
        values: 0x20
      - series: lock_acquire_failed_total{lock_key="order:{id}", reason="foreign"}
        values: 0x20
      - series: lock_circuit_open{store="default"}
        values: 0x20
    promql_expr_test:
      - expr: &firing count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []

  - name: A p99 wait over 500 ms warns after two minutes
    interval: 30s
    input_series:
      - series: lock_wait_duration_seconds_bucket{lock_key="order:{id}", acquired="true", le="0.5"}
        values: 0+989x20
      - series: lock_wait_duration_seconds_bucket{lock_key="order:{id}", acquired="true", le="2"}
        values: 0+991x20
      - series: lock_wait_duration_seconds_bucket{lock_key="order:{id}", acquired="true", le="10"}
        values: 0+1000x20
      - series: lock_wait_duration_seconds_bucket{lock_key="order:{id}", acquired="true", le="+Inf"}
        values: 0+1000x20
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 2m30s
        exp_samples:
          - { labels: '{alertname="LockWaitSlow", severity="warning"}', value: 1 }

  - name: A p99 wait over 2 s is critical after one minute
    interval: 30s
    input_series:
      - series: lock_wait_duration_seconds_bucket{lock_key="order:{id}", acquired="true", le="0.5"}
        values: 0+0x20
      - series: lock_wait_duration_seconds_bucket{lock_key="order:{id}", acquired="true", le="2"}
        values: 0+989x20
      - series: lock_wait_duration_seconds_bucket{lock_key="order:{id}", acquired="true", le="10"}
        values: 0+1000x20
      - series: lock_wait_duration_seconds_bucket{lock_key="order:{id}", acquired="true", le="+Inf"}
        values: 0+1000x20
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 1m30s
        exp_samples:
          - { labels: '{alertname="LockWaitVerySlow", severity="critical"}', value: 1 }

  - name: A success rate under 95% warns after five minutes
    interval: 30s
    input_series:
      - series: lock_acquired_total{lock_key="order:{id}"}
        values: 0+81x20
      - series: lock_acquire_failed_total{lock_key="order:{id}", reason="timeout"}
        values: 0+19x20
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 5m30s
        exp_samples:
          - { labels: '{alertname="LockSuccessRateLow", severity="warning"}', value: 1 }
    alert_rule_test:
      - alertname: LockSuccessRateLow
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, lock_key: 'order:{id}' }
            exp_annotations: { summary: 'Only 81% of calls get order:{id}' }

  - name: A success rate under 80% is critical after two minutes
    interval: 30s
    input_series:
      - series: lock_acquired_total{lock_key="order:{id}"}
        values: 0+79x20
      - series: lock_acquire_failed_total{lock_key="order:{id}", reason="timeout"}
        values: 0+11x20
      - series: lock_acquire_failed_total{lock_key="order:{id}", reason="error"}
        values: 0+10x20
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 2m30s
        exp_samples:
          - { labels: '{alertname="LockSuccessRateVeryLow", severity="critical"}', value: 1 }

  - name: A lock that was never granted has a success rate too
    interval: 30s
    input_series:
      - series: lock_acquire_failed_total{lock_key="order:{id}", reason="timeout"}
        values: 0+5x20
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - { labels: '{alertname="LockSuccessRateVeryLow", severity="critical"}', value: 1 }

  - name: Skipped cron ticks and cancelled calls are quiet, however long they waited
    interval: 30s
    input_series:
      - series: lock_acquired_total{lock_key="order:{id}"}
        values: 0+1x20
      - series: lock_acquire_failed_total{lock_key="order:{id}", reason="timeout"}
        values: 0x20
      - series: lock_acquire_failed_total{lock_key="order:{id}", reason="skipped"}
        values: 0+900x20
      - series: lock_acquire_failed_total{lock_key="order:{id}", reason="cancelled"}
        values: 0+100x20
      - series: lock_wait_duration_seconds_bucket{lock_key="order:{id}", acquired="false", le="0.5"}
        values: 0+0x20
      - series: lock_wait_duration_seconds_bucket{lock_key="order:{id}", acquired="false", le="2"}
        values: 0+0x20
      - series: lock_wait_duration_seconds_bucket{lock_key="order:{id}", acquired="false", le="10"}
        values: 0+1000x20
      - series: lock_wait_duration_seconds_bucket{lock_key="order:{id}", acquired="false", le="+Inf"}
        values: 0+1000x20
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []

  - name: Leader elections wait and hold without an alert
    interval: 30s
    input_series:
      - series: lock_wait_duration_seconds_bucket{lock_key="elect:mailer", acquired="true", le="0.5"}
        values: 0+0x20
      - series: lock_wait_duration_seconds_bucket{lock_key="elect:mailer", acquired="true", le="2"}
        values: 0+0x20
      - series: lock_wait_duration_seconds_bucket{lock_key="elect:mailer", acquired="true", le="10"}
        values: 0+1000x20
      - series: lock_wait_duration_seconds_bucket{lock_key="elect:mailer", acquired="true", le="+Inf"}
        values: 0+1000x20
      - series: lock_hold_duration_seconds_bucket{lock_key="elect:mailer", le="10"}
        values: 0+0x20
      - series: lock_hold_duration_seconds_bucket{lock_key="elect:mailer", le="30"}
        values: 0+1000x20
      - series: lock_hold_duration_seconds_bucket{lock_key="elect:mailer", le="+Inf"}
        values: 0+1000x20
      - series: lock_acquire_failed_total{lock_key="elect:mailer", reason="timeout"}
        values: 0+9x20
      - series: lock_oldest_hold_seconds{lock_key="elect:mailer"}
        values: 86400+30x20
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []

  - name: A lost election only warns
    interval: 30s
    input_series:
      - series: lock_lost_total{lock_key="elect:mailer"}
        values: 0x3 1x16
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - { labels: '{alertname="LockLeadershipLost", severity="warning"}', value: 1 }

  - name: A p99 hold over 10 s warns after two minutes
    interval: 30s
    input_series:
      - series: lock_hold_duration_seconds_bucket{lock_key="order:{id}", le="10"}
        values: 0+989x20
      - series: lock_hold_duration_seconds_bucket{lock_key="order:{id}", le="30"}
        values: 0+1000x20
      - series: lock_hold_duration_seconds_bucket{lock_key="order:{id}", le="+Inf"}
        values: 0+1000x20
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 2m30s
        exp_samples:
          - { labels: '{alertname="LockHoldSlow", severity="warning"}', value: 1 }

  - name: A lock that is usually quick warns after a minute
    interval: 30s
    input_series:
      - series: lock_oldest_hold_seconds{lock_key="order:{id}"}
        values: 0+30x70
      - series: lock_hold_duration_seconds_sum{lock_key="order:{id}"}
        values: 5x70
      - series: lock_hold_duration_seconds_count{lock_key="order:{id}"}
        values: 100x70
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 1m30s
        exp_samples:
          - { labels: '{alertname="LockHeldTooLong", severity="warning"}', value: 1 }

  - name: A lock that is usually slow warns at ten times its mean
    interval: 30s
    input_series:
      - series: lock_oldest_hold_seconds{lock_key="order:{id}"}
        values: 0+30x70
      - series: lock_hold_duration_seconds_sum{lock_key="order:{id}"}
        values: 600x70
      - series: lock_hold_duration_seconds_count{lock_key="order:{id}"}
        values: 10x70
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 10m30s
        exp_samples:
          - { labels: '{alertname="LockHeldTooLong", severity="warning"}', value: 1 }

  - name: A lock with no history warns after half an hour
    interval: 30s
    input_series:
      - series: lock_oldest_hold_seconds{lock_key="order:{id}"}
        values: 0+30x70
      - series: lock_hold_duration_seconds_sum{lock_key="order:{id}"}
        values: 0x70
      - series: lock_hold_duration_seconds_count{lock_key="order:{id}"}
        values: 0x70
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: []
      - expr: *firing
        eval_time: 30m30s
        exp_samples:
          - { labels: '{alertname="LockHeldTooLong", severity="warning"}', value: 1 }

  - name: One lost lock is critical, and the alert ends by itself
    interval: 30s
    input_series:
      - series: lock_lost_total{lock_key="order:{id}"}
        values: 0x19 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 9m30s
        exp_samples: []
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="LockLost", severity="critical"}', value: 1 }
      - expr: *firing
        eval_time: 16m
        exp_samples: []

  - name: A loss before the first scrape counts
    interval: 30s
    input_series:
      - series: lock_lost_total{lock_key="order:{id}"}
        values: _x4 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - { labels: '{alertname="LockLost", severity="critical"}', value: 1 }
      - expr: *firing
        eval_time: 8m
        exp_samples: []

  - name: A failed scrape does not repeat an old loss
    interval: 30s
    input_series:
      - series: lock_lost_total{lock_key="order:{id}"}
        values: 1x19 stale 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 10m30s
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples: []

  - name: One foreign key is critical, from its first scrape
    interval: 30s
    input_series:
      - series: lock_acquire_failed_total{lock_key="order:{id}", reason="foreign"}
        values: _x4 1x19 2x10
    promql_expr_test:
      - expr: *firing
        eval_time: 1m30s
        exp_samples: []
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - { labels: '{alertname="LockForeignKey", severity="critical"}', value: 1 }
      - expr: *firing
        eval_time: 8m
        exp_samples: []
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - { labels: '{alertname="LockForeignKey", severity="critical"}', value: 1 }

  - name: Store errors over 1% are critical after one minute
    interval: 30s
    input_series:
      - series: lock_store_requests_total{store="default"}
        values: 0+1000x20
      - series: lock_store_errors_total{store="default"}
        values: 0+11x20
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 1m30s
        exp_samples:
          - { labels: '{alertname="LockStoreErrors", severity="critical"}', value: 1 }

  - name: An open breaker in one replica is critical
    interval: 30s
    input_series:
      - series: lock_circuit_open{store="default", instance="a"}
        values: 0x3 1 0x15
      - series: lock_circuit_open{store="default", instance="b"}
        values: 0x20
    promql_expr_test:
      - expr: *firing
        eval_time: 1m30s
        exp_samples: []
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - { labels: '{alertname="LockCircuitOpen", severity="critical"}', value: 1 }
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - { labels: '{alertname="LockCircuitOpen", severity="critical"}', value: 1 }
      - expr: *firing
        eval_time: 5m
        exp_samples: []
