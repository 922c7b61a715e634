/* Every metric: METRIC(ID, COUNTER|GAUGE|HISTOGRAM, name after "cachetail_", "up to,two" labels,
 * description). Only base/metrics includes this, once for each use of the list. */

METRIC(KEYS, COUNTER, "keys_total", "mapping", "Keys that the tail has put in the journal.")
