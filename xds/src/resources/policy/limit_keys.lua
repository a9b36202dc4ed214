local LONGEST_KEY = 128

-- Two polynomial hashes, whose products stay within the 53 bits that a number holds exactly.
local function digest(text)
  local first, second = 0, 0
  for index = 1, #text do
    local byte = text:byte(index)
    first = (first * 1000003 + byte) % 2147483647
    second = (second * 786433 + byte) % 2147483629
  end
  return string.format("%s/%d/%d/%d", text:sub(1, LONGEST_KEY), #text, first, second)
end

local function claim(handle, path)
  local value = handle:streamInfo():dynamicMetadata():get("envoy.filters.http.jwt_authn")
  for _, name in ipairs(path) do
    if type(value) ~= "table" then return nil end
    value = value[name]
  end
  return value
end

function envoy_on_request(handle)
  for position, source in ipairs(handle:filterContext():get("argument")) do
    local value
    if #source == 1 then value = handle:headers():getAtIndex(source[1], 0) else value = claim(handle, source) end
    if type(value) == "string" then
      -- Envoy would not count a request whose key is empty.
      local key = "=" .. (#value > LONGEST_KEY and digest(value) or value)
      handle:streamInfo():dynamicMetadata():set("portico.limit_keys", "key-" .. position, key)
    end
  end
end
