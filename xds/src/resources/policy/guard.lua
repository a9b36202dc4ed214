local chunk, load_error = load(script, "=policy", "t")
local loaded = chunk ~= nil
if loaded then loaded, load_error = pcall(chunk) end

local on_request = envoy_on_request
function envoy_on_request(handle)
  local fine, problem = loaded, load_error
  if loaded and on_request then fine, problem = pcall(on_request, handle) end
  if fine then return end
  handle:logErr(tostring(problem))
  handle:respond({ [":status"] = "500" }, "")
end
