# Prometheus rules for interlock's metrics. See observability.md.
groups:
  - name: interlock
    rules:
      - alert: InterlockHoldStuck
        expr: interlock_hold_age_seconds{interlock_recipe=~"mutex|rwmutex|semaphore|multilock|once|cron"} > 15 * 60
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} has held a {{ $labels.interlock_recipe }} for {{ $value | humanizeDuration }}'
          description: '"interlock ls" names the holder and its trace, and "interlock break" frees the lock.'

      # The counter appears with its first loss, which increase() does not see.
      - alert: InterlockHoldsLost
        expr: |
          increase(interlock_losses_total[10m]) > 0
          or (interlock_losses_total unless last_over_time(interlock_losses_total[1h] offset 10m))
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} has lost a {{ $labels.interlock_recipe }} on {{ $labels.interlock_store }}'
          description: 'Its work may be unfinished. The log line "interlock: hold lost" has the name and the reason.'

      - alert: InterlockSessionDown
        expr: sum without (interlock_session_state) (interlock_sessions{interlock_session_state!="connected"}) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.instance }} has no session on {{ $labels.interlock_store }}'
          description: 'It can take no lock. Run "interlock doctor" there.'

      # A set with no member left reports nothing. Alert on that as on any service that is down.
      - alert: InterlockShardsUnowned
        expr: interlock_shards_unowned > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: '{{ $value }} shards of {{ $labels.instance }} are not being worked on'
          description: 'Their work keeps returning, which is logged, or an earlier owner has not stopped, which "interlock ls" shows.'
