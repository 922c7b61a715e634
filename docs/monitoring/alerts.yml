# Prometheus alert rules. Add this file to `rule_files`, and scrape every cachetail process under
# the job name "cachetail". Each alert has a runbook of the same name in monitoring.md.
groups:
  - name: cachetail
    rules:
      - alert: CachetailDown
        expr: up{job="cachetail"} == 0 or absent(up{job="cachetail"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: cachetail does not answer, so the cache may be going stale.
      - alert: CachetailUnhealthy
        expr: cachetail_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: cachetail cannot start its roles, or has a stuck thread.
      - alert: CachetailStale
        expr: max without (mapping) (cachetail_staleness_seconds) > 120
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The proof of freshness has lapsed, so keys may be stale.
      - alert: CachetailLagging
        expr: cachetail_lag_seconds{stage!="settle"} > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Changes wait at the stage "{{ $labels.stage }}", and their keys are stale.
      - alert: CachetailSettleLagging
        expr: cachetail_lag_seconds{stage="settle"} > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The settle pass is behind, so a key that was refilled too early stays stale.
      - alert: CachetailRedisDown
        expr: cachetail_redis_nodes_down > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: cachetail cannot reach a Redis node.
      - alert: CachetailDeadLetters
        expr: cachetail_dead_letters > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Some keys could not be deleted, and may be stale.
      - alert: CachetailMappingBroken
        expr: cachetail_mapping_broken == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The mapping "{{ $labels.mapping }}" cannot be applied.
      - alert: CachetailSweepSlow
        expr: cachetail_oldest_sweep_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A sweep has not ended in a quarter of an hour.
      - alert: CachetailSweptEverything
        expr: |
          sum without (mapping) (increase(cachetail_sweeps_total{reason=~"history_lost|recovery"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Every mapping was swept ({{ $labels.reason }}), so expect more load on MySQL.
      - alert: CachetailReplicaOwed
        expr: cachetail_replicas_owed > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A MySQL replica is far behind, and its readers may cache old rows.
      - alert: CachetailReplicaUnlisted
        expr: cachetail_unlisted_replica > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The MySQL replica {{ $labels.replica }} is not in mysql.replicas.
      - alert: CachetailKeysUncovered
        expr: cachetail_uncovered_families > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Redis has keys that are neither mapped nor listed in unmapped.
      - alert: CachetailReloadRefused
        expr: cachetail_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A reload was refused, so the running settings are not those in the file.
