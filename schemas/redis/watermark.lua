-- Replaces the watermark KEYS[1] with ARGV[2], if it is still ARGV[1] ("" for none, "*" for any).
-- Returns 1 if it did, and 0 if not.
if ARGV[1] ~= '*' and (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then
  return 0
end
-- A full Redis refuses SET only as a script's first write, and this is a write that it allows.
redis.pcall('PERSIST', KEYS[1])
redis.call('SET', KEYS[1], ARGV[2])
return 1
