-- For wrk; harness.py gives the numbers of users and items, and reads the last line.
function init(arguments)
  users, items = tonumber(arguments[1]), tonumber(arguments[2])
end

function request()
  local body = string.format('{"user": "u%d", "recent": ["i%d", "i%d"]}',
    math.random(users) - 1, math.random(items) - 1, math.random(items) - 1)
  return wrk.format("POST", "/recommend", {["Content-Type"] = "application/json"}, body)
end

function done(summary, latency)
  local failed = summary.errors
  print(summary.requests, failed.status + failed.read + failed.timeout,
    summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3)
end
