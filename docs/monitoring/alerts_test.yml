# For `promtool test rules`. Each alert is quiet one minute before it fires.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="cachetail"}', values: 1x4 0x9}
    alert_rule_test:
      - {alertname: CachetailDown, eval_time: 5m}
      - alertname: CachetailDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: cachetail}
            exp_annotations:
              summary: cachetail does not answer, so the cache may be going stale.
  - interval: 1m
    input_series:
      - {series: 'cachetail_healthy', values: 0 1x3 0x9}
    alert_rule_test:
      - {alertname: CachetailUnhealthy, eval_time: 6m}
      - alertname: CachetailUnhealthy
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: cachetail cannot start its roles, or has a stuck thread.
  - interval: 1m
    input_series:
      - {series: 'cachetail_staleness_seconds{mapping="user"}', values: 5 125 5 5 65+60x9}
      - {series: 'cachetail_staleness_seconds{mapping="cart"}', values: 5x14}
    alert_rule_test:
      - {alertname: CachetailStale, eval_time: 7m}
      - alertname: CachetailStale
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The proof of freshness has lapsed, so keys may be stale.
  - interval: 1m
    input_series:
      - {series: 'cachetail_lag_seconds{stage="tail"}', values: 0 29 29 29 29 60+60x9}
      - {series: 'cachetail_lag_seconds{stage="settle"}', values: 60x14}
    alert_rule_test:
      - {alertname: CachetailLagging, eval_time: 5m}
      - alertname: CachetailLagging
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, stage: tail}
            exp_annotations:
              summary: Changes wait at the stage "tail", and their keys are stale.
  - interval: 1m
    input_series:
      - {series: 'cachetail_lag_seconds{stage="settle"}', values: 1x4 180+60x9}
    alert_rule_test:
      - {alertname: CachetailSettleLagging, eval_time: 9m}
      - alertname: CachetailSettleLagging
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, stage: settle}
            exp_annotations:
              summary: The settle pass is behind, so a key that was refilled too early stays stale.
  - interval: 1m
    input_series:
      - {series: 'cachetail_redis_nodes_down', values: 0 1 0 0 0 1x9}
    alert_rule_test:
      - {alertname: CachetailRedisDown, eval_time: 6m}
      - alertname: CachetailRedisDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: cachetail cannot reach a Redis node.
  - interval: 1m
    input_series:
      - {series: 'cachetail_dead_letters', values: 0 7 7 0 0 3x9}
    alert_rule_test:
      - {alertname: CachetailDeadLetters, eval_time: 9m}
      - alertname: CachetailDeadLetters
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Some keys could not be deleted, and may be stale.
  - interval: 1m
    input_series:
      - {series: 'cachetail_mapping_broken{mapping="user"}', values: 0x4 1x9}
      - {series: 'cachetail_mapping_broken{mapping="cart"}', values: 0x14}
    alert_rule_test:
      - {alertname: CachetailMappingBroken, eval_time: 9m}
      - alertname: CachetailMappingBroken
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, mapping: user}
            exp_annotations:
              summary: The mapping "user" cannot be applied.
  - interval: 1m
    input_series:
      - {series: 'cachetail_oldest_sweep_seconds', values: 0+60x30}
    alert_rule_test:
      - {alertname: CachetailSweepSlow, eval_time: 20m}
      - alertname: CachetailSweepSlow
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A sweep has not ended in a quarter of an hour.
  - interval: 1m
    input_series:
      - {series: 'cachetail_sweeps_total{mapping="user",reason="recovery"}', values: 0x4 1x9}
      - {series: 'cachetail_sweeps_total{mapping="cart",reason="recovery"}', values: 0x4 1x9}
      - {series: 'cachetail_sweeps_total{mapping="user",reason="truncate"}', values: 0+1x14}
    alert_rule_test:
      - {alertname: CachetailSweptEverything, eval_time: 4m}
      - alertname: CachetailSweptEverything
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, reason: recovery}
            exp_annotations:
              summary: Every mapping was swept (recovery), so expect more load on MySQL.
  - interval: 1m
    input_series:
      - {series: 'cachetail_replicas_owed', values: 0x4 1x14}
    alert_rule_test:
      - {alertname: CachetailReplicaOwed, eval_time: 14m}
      - alertname: CachetailReplicaOwed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A MySQL replica is far behind, and its readers may cache old rows.
  - interval: 1m
    input_series:
      - {series: 'cachetail_unlisted_replica{replica="db-4:3306"}', values: _x5 1x14}
    alert_rule_test:
      - {alertname: CachetailReplicaUnlisted, eval_time: 14m}
      - alertname: CachetailReplicaUnlisted
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, replica: "db-4:3306"}
            exp_annotations:
              summary: The MySQL replica db-4:3306 is not in mysql.replicas.
  - interval: 1m
    input_series:
      - {series: 'cachetail_uncovered_families', values: 0x4 2x40}
    alert_rule_test:
      - {alertname: CachetailKeysUncovered, eval_time: 34m}
      - alertname: CachetailKeysUncovered
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Redis has keys that are neither mapped nor listed in unmapped.
  - interval: 1m
    input_series:
      - {series: 'cachetail_last_reload_successful', values: 1x4 0x9}
    alert_rule_test:
      - {alertname: CachetailReloadRefused, eval_time: 9m}
      - alertname: CachetailReloadRefused
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A reload was refused, so the running settings are not those in the file.
