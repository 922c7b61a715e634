/* Every metric: METRIC(ID, COUNTER|GAUGE|AGE|HISTOGRAM, name after "cachetail_", "up to,two"
 * labels, description). An AGE is a gauge of the time since an instant, so it rises while its owner
 * is held up. Only base/metrics includes this, once for each use of the list. */

METRIC(BUILD, GAUGE, "build_info", "name,version",
       "Always 1: the instance's name, and the release.")
METRIC(HEALTHY, GAUGE, "healthy", "", "1 while /health answers 200.")
METRIC(RELOAD_OK, GAUGE, "last_reload_successful", "", "0 if the last reload was refused.")
METRIC(LAG, AGE, "lag_seconds", "stage", "The age of the oldest commit that waits at a stage.")
METRIC(STALENESS, AGE, "staleness_seconds", "mapping",
       "The age of the proof of freshness: no key lacks a change that is older.")
METRIC(LATENCY, HISTOGRAM, "commit_to_delete_seconds", "pass",
       "For each key, the time from its commit until Redis had deleted it.")
METRIC(KEYS, COUNTER, "keys_total", "mapping", "Exact keys that were read from the journal.")
METRIC(SWEEPS, COUNTER, "sweeps_total", "mapping,reason", "Sweeps that were called for.")
METRIC(SWEPT_KEYS, COUNTER, "swept_keys_total", "mapping", "Cached keys that sweeps removed.")
METRIC(SWEEPS_PENDING, GAUGE, "sweeps_pending", "", "Sweeps that have not ended.")
METRIC(SWEEP_AGE, AGE, "oldest_sweep_seconds", "",
       "The age of the oldest sweep that has not ended.")
METRIC(INDEX_BYTES, GAUGE, "index_bytes", "", "The memory that the index of keys takes.")
METRIC(UNINDEXED, GAUGE, "unindexed_templates", "",
       "Templates that need an index of keys, and have no whole one.")
METRIC(RETRIES, COUNTER, "retries_total", "server", "Failures that led to another attempt.")
METRIC(DEAD_LETTERS, GAUGE, "dead_letters", "", "Dead letters that wait to be replayed.")
METRIC(NODES_DOWN, GAUGE, "redis_nodes_down", "", "Redis nodes that cannot be reached.")
METRIC(UNLISTED_REPLICA, GAUGE, "unlisted_replica", "replica",
       "1 for each replica of the source that mysql.replicas does not cover, or one 0.")
METRIC(REPLICAS_OWED, GAUGE, "replicas_owed", "",
       "MySQL replicas that fell behind, and whose settle pass is still pending.")
METRIC(MAPPING_BROKEN, GAUGE, "mapping_broken", "mapping",
       "1 if the mapping cannot be applied to one of its tables.")
METRIC(UNCOVERED_FAMILIES, GAUGE, "uncovered_families", "",
       "Families of keys that are neither mapped nor listed in unmapped, in the last sample.")
METRIC(UNCOVERED_KEYS, GAUGE, "uncovered_keys", "", "About how many keys those families have.")
METRIC(REFRESHED, COUNTER, "refreshed_keys_total", "mapping",
       "Values that refreshes have written, in either pass.")
METRIC(REFRESH_FALLBACKS, COUNTER, "refresh_fallbacks_total", "mapping",
       "Keys that were deleted because they could not be refreshed.")
METRIC(AUDITS, COUNTER, "audits_total", "mapping,result",
       "Scheduled audits that have ended: done or failed.")
METRIC(AUDIT_CHECKED, COUNTER, "audit_checked_keys_total", "mapping",
       "Keys that scheduled audits have compared with MySQL.")
METRIC(AUDIT_STALE, COUNTER, "audit_stale_keys_total", "mapping",
       "Keys that scheduled audits have found stale.")
METRIC(SERVE_HITS, COUNTER, "serve_hits_total", "mapping,tier",
       "Keys that serve answered from its own memory or from Redis.")
METRIC(SERVE_MISSES, COUNTER, "serve_misses_total", "mapping", "Keys that serve found in neither.")
METRIC(SERVE_LOADS, COUNTER, "serve_loads_total", "mapping", "Keys that serve read from MySQL.")
METRIC(SERVE_REFUSALS, COUNTER, "serve_refusals_total", "mapping",
       "Keys that serve answered with an error.")
METRIC(SERVE_STALE, COUNTER, "serve_stale_total", "mapping",
       "Keys that serve answered past max_staleness, since MySQL could not be asked.")
METRIC(SERVE_STRAYS, COUNTER, "serve_strays_total", "",
       "Keys asked of serve that no mapping with a value owns.")
