local never_copied = {}
for name in ("NEVER_COPIED"):gmatch("[^|]+") do never_copied[name] = true end

-- CGI and its heirs read X_User as X-User.
local function dashed(name)
  return (name:gsub("_", "-"))
end

function envoy_on_request(handle)
  local headers = handle:headers()
  local approval = handle:streamInfo():dynamicMetadata():get("envoy.filters.http.ext_authz") or {}
  local unwanted, expected = {}, {}

  for name in tostring(approval.connection or ""):lower():gmatch("[^,%s]+") do
    if approval[name] and not never_copied[name] then table.insert(unwanted, name) end
  end

  for _, name in ipairs(handle:filterContext():get("argument") or {}) do expected[dashed(name)] = true end
  for name in pairs(headers) do
    if expected[dashed(name)] and not approval[name] then table.insert(unwanted, name) end
  end

  for _, name in ipairs(unwanted) do headers:remove(name) end
end
