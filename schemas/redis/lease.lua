-- Takes leases. Read the database only after this, and then write with fill.lua.
-- KEYS: a key and its guard, for any number of keys. On a cluster they must share a slot.
-- ARGV: a token that is never used again; the lease's life in milliseconds; and a mode:
--   read [GRACE]   for readers: as `missing`, but heeding the guard's marks. A key with no more than
--                  GRACE milliseconds to live counts as not cached.
--   missing        lease a key that is not cached, unless someone else has its lease
--   free           lease a key, cached or not, unless someone else has its lease
--   cached [LIFE]  lease a key that is cached; either way, end anyone else's lease. With a LIFE,
--                  a key that is not cached is marked as just written.
--   always         lease a key, and end anyone else's lease
-- Returns for each key: 1 leased, 0 not wanted in this mode, 2 someone else has the lease; and in
-- the mode `read`: 3 there is no such row, 4 leased, and just written, so read the primary.
-- A guard holds a token, or one of the marks "written" and "absent:" with the key's length.
local token, life, mode, extra = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4] or 0)
local forced = mode == 'cached' or mode == 'always'
if not (forced or mode == 'read' or mode == 'missing' or mode == 'free') then
  return redis.error_reply('ERR the mode must be read, missing, free, cached or always')
end

-- No invalidation would end a lease that lies anywhere else.
for i = 1, mode == 'read' and #KEYS or 0, 2 do
  local key, guard = KEYS[i], KEYS[i + 1]
  local name = key:find('^[^{]*{[^}]+}') and key or not key:find('}') and '{' .. key .. '}'
  if not name or guard ~= 'cachetail:' .. name then
    return redis.error_reply('ERR the guard must be cachetail:{KEY}, or cachetail:KEY if the key '
      .. 'has a hash tag; a key with any other } has none')
  end
end

local function is_cached(key, grace)
  local ttl = redis.call('PTTL', key)
  return ttl == -1 or ttl > grace
end

local function contend(key, guard)
  if redis.call('SET', guard, token, 'PX', life, 'NX') then
    return 1
  end
  local holder = redis.call('GET', guard)
  if mode == 'read' and holder == 'absent:' .. #key then
    return 3
  elseif holder ~= 'written' and holder:sub(1, 7) ~= 'absent:' then
    return 2
  end
  redis.call('SET', guard, token, 'PX', life)
  return (mode == 'read' and holder == 'written') and 4 or 1
end

-- One call is much cheaper than one for each key. Nil if only some of them are cached.
local function are_cached()
  local keys = {}
  for i = 1, #KEYS / 2 do
    keys[i] = KEYS[2 * i - 1]
  end
  local count = #keys > 1 and #keys <= 1000 and redis.call('EXISTS', unpack(keys))
  if count == 0 or count == #keys then
    return count > 0
  end
end

local results, cached = {}, mode == 'cached' and are_cached()
for i = 1, #KEYS / 2 do
  local key, guard = KEYS[2 * i - 1], KEYS[2 * i]
  if (mode == 'missing' or mode == 'read') and is_cached(key, extra) then
    results[i] = 0
  elseif mode == 'cached' and not (cached or cached == nil and redis.call('EXISTS', key) == 1) then
    if extra > 0 then
      redis.call('SET', guard, 'written', 'PX', ARGV[4])
    else
      redis.call('UNLINK', guard)
    end
    results[i] = 0
  elseif forced then
    redis.call('SET', guard, token, 'PX', life)
    results[i] = 1
  else
    results[i] = contend(key, guard)
  end
end
return results
