-- A mapping's Bloom filter. Everything that vouches for a bitmap lies inside it, so it is lost
-- whenever the bits are, and no bitmap but a new build's is ever created.
-- KEYS: the filter, and its guard, which holds the one being built.
-- A bitmap starts with 48 bytes: its layout (16), its builder's token (22), its size in bits (10).
-- ARGV: a verb; the layout, which stands for the mapping's table and keys; eight bytes of hash for
-- each of up to 250 keys; a builder's token; a size in bits; a life in milliseconds. The verbs:
--   test     returns a "0" for each key that no row has, and else a "1"
--   add      adds the keys to both bitmaps
--   begin    replaces any other build
--   put      adds the keys to the build; returns 0 if that has been lost, as `finish` does
--   renew    returns 1 if the filter is sound or is being built
local live, building = KEYS[1], KEYS[2]
local verb, layout, hashes, builder, size, life = unpack(ARGV)
local HEADER, PROBES, MOST_BITS = 48, 4, 4e9

local function open(key)
  local header = redis.call('GETRANGE', key, 0, HEADER - 1)
  if header:sub(1, 16) == layout then
    return tonumber(header:sub(39)), header:sub(17, 38)
  end
  return nil, header
end

local function probe(key, bits, action, value)
  local words, count = {}, 0
  for at = 1, #hashes, 8 do
    local place, step = struct.unpack('<I4I4', hashes, at)
    for i = 0, PROBES - 1 do
      words[count + 1], words[count + 2] = action, 'u1'
      words[count + 3], words[count + 4] = HEADER * 8 + (place + i * step) % bits, value
      count = count + (value and 4 or 3)
    end
  end
  return redis.call('BITFIELD', key, unpack(words, 1, count))
end

if verb == 'test' then
  local bits, answers = open(live), {}
  local found = bits and probe(live, bits, 'GET') or {}
  for i = 1, #hashes / 8 do
    answers[i] = '1'
    for j = (i - 1) * PROBES + 1, i * PROBES do
      answers[i] = found[j] == 0 and '0' or answers[i]
    end
  end
  return table.concat(answers)
elseif verb == 'add' then
  for _, key in ipairs(KEYS) do
    local bits, other = open(key)
    if bits then
      probe(key, bits, 'SET', '1')
    elseif other ~= '' then
      redis.call('UNLINK', key) -- of another layout, which would now lack these rows
    end
  end
  return 1
elseif verb == 'begin' then
  local bits = math.min(size, MOST_BITS)
  redis.call('SET', building, layout .. builder .. string.format('%010.0f', bits), 'PX', life)
  redis.call('SETBIT', building, HEADER * 8 + bits, 0)
  return 1
elseif verb == 'renew' then
  local bits = open(live)
  if bits then
    redis.call('PEXPIRE', live, life)
  end
  -- With 35% of the bits set, 1.5% of absent keys get through.
  local sound = bits and (bits == MOST_BITS
    or redis.call('BITCOUNT', live, HEADER, HEADER + 4095) < 0.35 * 4096 * 8)
  return (sound or open(building)) and 1 or 0
end

local bits, token = open(building)
if not bits or token ~= builder then
  return 0
elseif verb == 'put' then
  probe(building, bits, 'SET', '1')
  redis.call('PEXPIRE', building, life)
else
  redis.call('RENAME', building, live)
  redis.call('PEXPIRE', live, life)
end
return 1
