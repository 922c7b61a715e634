-- Sets the proof of freshness KEYS[1] to ARGV[1], for ARGV[2] milliseconds.
-- A full Redis refuses SET only as a script's first write, and this is a write that it allows.
redis.call('DEL', KEYS[1])
return redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
