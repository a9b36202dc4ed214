function envoy_on_request(handle)
  local path, query = (handle:headers():get(":path") or ""):match("^([^?]*)(.*)$")
  if not path:find(";", 1, true) then return end
  -- Two leading slashes would name another host.
  local plain = path:gsub(";[^/]*", ""):gsub("^/+", "/")
  handle:respond({ [":status"] = "307", location = plain .. query }, "")
end
