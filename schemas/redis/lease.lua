-- Takes leases. Read the database only after this, and then write with fill.lua.
-- KEYS: a key and its guard, for any number of keys. On a cluster they must share a slot.
-- ARGV: a token that is never used again; the lease's life in milliseconds; and a mode:
--   missing  lease a key that is not cached, unless someone else has its lease
--   free     lease a key, cached or not, unless someone else has its lease
--   cached   lease a key that is cached; either way, end anyone else's lease
--   always   lease a key, and end anyone else's lease
-- Returns for each key: 1 leased, 0 not wanted in this mode, 2 someone else has the lease.
local token, life, mode = ARGV[1], ARGV[2], ARGV[3]
local forced = mode == 'cached' or mode == 'always'
if not (forced or mode == 'missing' or mode == 'free') then
  return redis.error_reply('ERR the mode must be missing, free, cached or always')
end
local results = {}
for i = 1, #KEYS / 2 do
  local key, guard = KEYS[2 * i - 1], KEYS[2 * i]
  if mode == 'missing' and redis.call('EXISTS', key) == 1 then
    results[i] = 0
  elseif mode == 'cached' and redis.call('EXISTS', key) == 0 then
    redis.call('UNLINK', guard)
    results[i] = 0
  elseif forced then
    redis.call('SET', guard, token, 'PX', life)
    results[i] = 1
  else
    results[i] = redis.call('SET', guard, token, 'PX', life, 'NX') and 1 or 2
  end
end
return results
