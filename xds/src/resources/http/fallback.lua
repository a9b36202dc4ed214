function envoy_on_request(handle)
  local headers = handle:headers()
  local authority = headers:get(":authority") or ""
  local host = authority:match("^%[.*%]") or authority:match("^[^:]*")
  local function choose(scope)
    headers:replace("x-portico-scope", "PORT/" .. scope)
    handle:clearRouteCache()
  end

  local lower = host:lower()
  if lower ~= host then
    choose(lower)
    handle:metadata() -- makes Envoy look for the route again
    if handle:streamInfo():routeName() ~= "" then return end
  end
  choose("*")
  if host ~= authority and handle:metadata():get("drop_port") then
    headers:replace(":authority", host)
  end
end
