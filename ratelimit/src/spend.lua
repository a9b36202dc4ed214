-- KEYS are counters; ARGV holds a limit and a window in milliseconds for each.
-- Spends from all of them or from none, and gives each one's earlier count and its time left.
local usages, allowed = {}, true
for index, key in ipairs(KEYS) do
  local spent = tonumber(redis.call("GET", key) or 0)
  usages[index] = { spent, redis.call("PTTL", key) }
  allowed = allowed and spent < tonumber(ARGV[2 * index - 1])
end
if allowed then
  for index, key in ipairs(KEYS) do
    redis.call("INCR", key)
    if usages[index][2] < 0 then redis.call("PEXPIRE", key, ARGV[2 * index]) end
  end
end
return usages
