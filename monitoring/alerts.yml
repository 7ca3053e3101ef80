# Prometheus alert rules for nestjs-distributed-lock. docs/monitoring.md has a runbook for each.
#
# The two-minute windows need a scrape interval of at most one minute. Leader elections
# (lock_key="elect:...") wait and hold for a long time by design, so most rules leave them out.
groups:
  - name: nestjs-distributed-lock
    rules:
      # Only waits that ended in a grant: the others are failures, or skips that must not page.
      - record: lock_key:lock_wait_duration_seconds:p99_2m
        expr: |
          histogram_quantile(0.99, sum by (namespace, job, lock_key, le) (
            rate(lock_wait_duration_seconds_bucket{acquired="true", lock_key!~"elect:.*"}[2m])
          ))

      # Skipped and cancelled calls are the caller's choice, so they count on neither side.
      - record: lock_key:lock_success:ratio_2m
        expr: |
          1 - sum by (namespace, job, lock_key) (
            rate(lock_acquire_failed_total{reason!~"skipped|cancelled", lock_key!~"elect:.*"}[2m])
          ) / sum by (namespace, job, lock_key) (
            rate(lock_acquire_failed_total{reason!~"skipped|cancelled"}[2m])
            or rate(lock_acquired_total[2m])
          )

      # A series that is above zero at its first scrape shows no increase, hence the second halves.
      - record: lock_key:lock_lost:increase5m
        expr: |
          sum by (namespace, job, lock_key) (
            (lock_lost_total unless last_over_time(lock_lost_total[1h] offset 5m))
            or increase(lock_lost_total[5m])
          )

      - record: lock_key:lock_foreign:increase5m
        expr: |
          sum by (namespace, job, lock_key) (
            (
              lock_acquire_failed_total{reason="foreign"}
              unless last_over_time(lock_acquire_failed_total{reason="foreign"}[1h] offset 5m)
            )
            or increase(lock_acquire_failed_total{reason="foreign"}[5m])
          )

      - alert: LockWaitSlow
        expr: lock_key:lock_wait_duration_seconds:p99_2m > 0.5
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: 'The p99 wait for {{ $labels.lock_key }} is {{ $value | humanizeDuration }}'

      - alert: LockWaitVerySlow
        expr: lock_key:lock_wait_duration_seconds:p99_2m > 2
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'The p99 wait for {{ $labels.lock_key }} is {{ $value | humanizeDuration }}'

      - alert: LockSuccessRateLow
        expr: lock_key:lock_success:ratio_2m < 0.95
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Only {{ $value | humanizePercentage }} of calls get {{ $labels.lock_key }}'

      - alert: LockSuccessRateVeryLow
        expr: lock_key:lock_success:ratio_2m < 0.8
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: 'Only {{ $value | humanizePercentage }} of calls get {{ $labels.lock_key }}'

      - alert: LockHoldSlow
        expr: |
          histogram_quantile(0.99, sum by (namespace, job, lock_key, le) (
            rate(lock_hold_duration_seconds_bucket{lock_key!~"elect:.*"}[2m])
          )) > 10
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: 'The p99 hold of {{ $labels.lock_key }} is {{ $value | humanizeDuration }}'

      # A hold that never ends never reaches the histogram. The limit is ten times the mean hold and
      # at least a minute, or half an hour while no hold has ended yet.
      - alert: LockHeldTooLong
        expr: |
          max by (namespace, job, lock_key) (lock_oldest_hold_seconds{lock_key!~"elect:.*"}) > 60
          > (
            10 * sum by (namespace, job, lock_key) (lock_hold_duration_seconds_sum)
              / (sum by (namespace, job, lock_key) (lock_hold_duration_seconds_count) > 0)
            or 1800 * group by (namespace, job, lock_key) (lock_oldest_hold_seconds)
          )
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.lock_key }} has been held for {{ $value | humanizeDuration }}'

      - alert: LockLost
        expr: lock_key:lock_lost:increase5m{lock_key!~"elect:.*"} > 0
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.lock_key }} was lost while its work still ran'

      - alert: LockLeadershipLost
        expr: lock_key:lock_lost:increase5m{lock_key=~"elect:.*"} > 0
        labels: { severity: warning }
        annotations:
          summary: 'The leader of {{ $labels.lock_key }} lost its lock'

      - alert: LockForeignKey
        expr: lock_key:lock_foreign:increase5m > 0
        labels: { severity: critical }
        annotations:
          summary: 'Data that is not a lock, and never expires, blocks {{ $labels.lock_key }}'

      - alert: LockStoreErrors
        expr: |
          sum by (namespace, job, store) (rate(lock_store_errors_total[2m]))
          / sum by (namespace, job, store) (rate(lock_store_requests_total[2m])) > 0.01
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value | humanizePercentage }} of requests to lock store {{ $labels.store }} fail'

      # The window keeps the alert steady while the breaker opens and closes.
      - alert: LockCircuitOpen
        expr: max by (namespace, job, store) (max_over_time(lock_circuit_open[2m])) > 0
        labels: { severity: critical }
        annotations:
          summary: 'The breaker of lock store {{ $labels.store }} is open, so locks fail at once'
