-- Writes keys whose lease from lease.lua still stands, and ends those leases.
-- KEYS: a key and its guard, for up to 1,000 keys. On a cluster they must share a slot.
-- ARGV: the token; "any", or "cached" to write only keys that exist; and then for each key one of:
--   set TTL VALUE                     TTL is in milliseconds, and 0 is none
--   hset TTL COUNT FIELD VALUE ...    replaces the hash with COUNT fields
--   del                               there is no such row
--   absent TTL                        the same, and the guard says so for that long
--   written TTL                       as del, and the guard marks the key as just written
--   keep                              only ends the lease
-- Returns for each key: 1 done, 0 not cached, 2 the lease was lost and nothing was written.
local token, only_cached = ARGV[1], ARGV[2] == 'cached'
local guards, results, ended, at = {}, {}, {}, 3
for i = 1, #KEYS / 2 do
  guards[i] = KEYS[2 * i]
end
for i, holder in ipairs(redis.call('MGET', unpack(guards))) do
  local key, verb, ttl, first = KEYS[2 * i - 1], ARGV[at], ARGV[at + 1], at + 2
  if verb == 'set' then
    at = first + 1
  elseif verb == 'hset' then
    at = first + 1 + 2 * ARGV[first]
  elseif verb == 'absent' or verb == 'written' then
    at = first
  elseif verb == 'del' or verb == 'keep' then
    at = at + 1
  else
    return redis.error_reply('ERR expected set, hset, del, absent, written or keep for each key')
  end

  results[i] = 1
  if holder ~= token then
    results[i] = 2
  elseif only_cached and verb == 'set' and ttl ~= '0' then
    results[i] = redis.call('SET', key, ARGV[first], 'PX', ttl, 'XX') and 1 or 0
  elseif only_cached and redis.call('EXISTS', key) == 0 then
    results[i] = 0
  elseif verb == 'set' and ttl == '0' then
    redis.call('SET', key, ARGV[first])
  elseif verb == 'set' then
    redis.call('SET', key, ARGV[first], 'PX', ttl)
  elseif verb ~= 'keep' then
    redis.call('UNLINK', key)
    if verb == 'hset' then
      redis.call('HSET', key, unpack(ARGV, first + 1, at - 1))
      if ttl ~= '0' then
        redis.call('PEXPIRE', key, ttl)
      end
    end
  end
  if holder == token and (verb == 'absent' or verb == 'written') then
    redis.call('SET', guards[i], verb == 'absent' and 'absent:' .. #key or verb, 'PX', ttl)
  elseif holder == token then
    ended[#ended + 1] = guards[i]
  end
end
if #ended > 0 then
  redis.call('UNLINK', unpack(ended))
end
return results
