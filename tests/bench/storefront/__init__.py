"""What users feel: stale reads, hits and MySQL queries of one Django shop, under each way to cache.

The shop (`site`) has five kinds of page, all with joins, and four of them lists. The load (`load`)
is seeded and skewed. A twentieth of its requests write, and a tenth of those do so past the ORM.
Four readers and two writers run at once. The contestants run side by side, each with a MySQL and a
Redis of its own. Each reads every page, and then takes the load for longer than the late pass's
delay before anything counts. There is one round, since the figures are counts.

- A *hit* is a page that was shown without a query to MySQL, whether stale or not.
- A read is *stale* if it began after a write that changed its page had returned, and lacks that
  write. Its *age* is the time between the two. `oracle` decides. A page that is put together from
  several cached queries can also be *mixed*: as a whole it was never true.
- The run fails if the oracle finds fault with the shop that has no cache, or none with TTLs alone,
  or if a key is stale after `cachetail wait`.
- Statements are counted by MySQL. Those of the writes, which differ little, are included. So are
  cachetail's own, which are mostly polls of what is visible, and read no table.

The peers have their defaults, with every query cached for an hour. cacheops runs twice: with the
joins, and with `prefetch_related` in their place, as its manual advises. Under cachetail the shop
only reads and fills its cache, and each mapping is the SQL that Django sends.
"""
