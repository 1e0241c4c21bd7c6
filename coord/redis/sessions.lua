-- How sessions last, end and are forgotten. It follows writes.lua.

-- The latest that the client expects the clock to show.
local latest = tonumber(ARGV[5])
-- Under Sentinel, a time by this clock at which a majority still named this server. Otherwise nil.
local vouched = tonumber(ARGV[6])

local function digits(n) return string.format('%016.0f', n) end

-- Bounds of the members that start with these fields: '!' follows the space.
local function range(fields) return '[' .. fields .. ' ', '(' .. fields .. '!' end

local function all(fields) return call('ZRANGEBYLEX', key, range(fields)) end

local function some(fields, limit)
  local from, to = range(fields)
  return call('ZRANGEBYLEX', key, from, to, 'LIMIT', '0', limit)
end

-- Returns the rest of the first member that starts with these fields, or nil.
local function first(fields)
  local member = some(fields, '1')[1]
  return member and member:sub(#fields + 2)
end

local function erase(fields) call('ZREMRANGEBYLEX', key, range(fields)) end

local function publish(channel, message) call('PUBLISH', channels .. channel, message) end

-- Returns a function that gives the fields of a section of INFO, or nil without that right.
local function info(section)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and function(name) return text:match('\n' .. name .. ':([^\r]*)') or '', text end or nil
end

local function mayEvict()
  local memory = info('memory')
  return memory('maxmemory') ~= '0' and memory('maxmemory_policy'):find('^allkeys')
end

local replica = {err = 'READONLY this server is a replica'}

local function isReplica()
  local replication = info('replication')
  return replication and replication('role') ~= 'master'
end

local function forget(id, deadline) call('ZREM', key, 'd ' .. deadline .. ' ' .. id, 's ' .. id .. ' ' .. deadline) end

local function extend(id, ttl)
  local deadline = digits(now + ttl)
  call('ZADD', key, '0', 'd ' .. deadline .. ' ' .. id, '0', 's ' .. id .. ' ' .. deadline)
end

-- Sessions of the first release do not tell their TTL.
local function ttlOf(id) return tonumber(id:match('%-(%d+)$')) end

-- The deadline of a session that is over but still has entries. Having no member by ID, it cannot be renewed.
local over = '0000000000000000'

-- Removes a session's entries from one queue. A double barrier needs all of them to go in one step.
local function vacate(id, name)
  local most = 8192 -- twice what the largest round has
  for _, member in ipairs(some('o ' .. id .. ' ' .. name, most)) do remove(name, member:match('^o %S+ %S+ (.*)')) end
end

-- Ends a session, and removes about budget of its entries, since the server does nothing else meanwhile.
-- Returns what is left of the budget, which is 0 if entries may remain.
local function finish(id, deadline, budget)
  if budget == 0 and deadline == over then return 0 end
  forget(id, deadline)
  local members, name, entry = budget > 0 and some('o ' .. id, budget) or {}, nil, nil
  for _, member in ipairs(members) do
    name, entry = member:match('^o %S+ (%S+) (.*)')
    remove(name, entry)
  end
  if #members == budget then
    if name then vacate(id, name) end
    call('ZADD', key, '0', 'd ' .. over .. ' ' .. id)
  end
  return budget - #members
end

-- A session may live on under a new primary, with its holds and places, unless its client had given up
-- before the Sentinels turned from this one. A client gives up a sixth of its TTL before its deadline.
local function mayExpire(id, deadline)
  return not vouched or deadline == over or deadline - (ttlOf(id) or 0) / 6 <= vouched
end

local unfinished = {} -- the sessions that expire has left with entries

local function expire()
  local budget = 100
  for _, member in ipairs(call('ZRANGEBYLEX', key, '[d ', '(d ' .. nowDigits)) do
    local deadline, id = member:match('^d (%d+) (.+)')
    if mayExpire(id, deadline) then
      budget = finish(id, deadline, budget)
      if budget == 0 then table.insert(unfinished, id) end
      if deadline ~= over then publish('session:' .. id, 'expired') end
    end
  end
  announceRemovals(nowDigits)
end

-- Completes expire for one queue, so that no answer about it shows an entry of a session that is over.
local function expireIn(name)
  for _, id in ipairs(unfinished) do vacate(id, name) end
  announceRemovals(nowDigits)
end

-- Calls fn with each session's ID, deadline and TTL. IDs of format 1 need not tell the last.
local function eachSession(fn)
  for _, member in ipairs(all('s')) do
    local id, deadline = member:match('^s (%S+) (%d+)')
    fn(id, deadline, ttlOf(id) or math.max(deadline - now, 15000000))
  end
end

local lapse = '' -- for the reply

local function raiseTokens(floor)
  if floor > math.max(now, tonumber(first('c') or 0)) then
    erase('c')
    call('ZADD', key, '0', 'c ' .. digits(floor))
  end
end

-- Records whether the server may have forgotten a grant since it was last surveyed.
-- knownRun is the run in which the caller has seen the namespace. Returns the present run.
local function survey(knownRun)
  local server, replication = info('server'), info('replication')
  if not server then return nil end
  local run, former = server('run_id'), replication('master_replid2') .. '.'
  local stored = first('l')
  local at, ttl, cause, lastRun, lastFormer = (stored or '0 0 none - -'):match('^(%d+) (%d+) (%S+) (%S+) (%S+)')
  at, ttl = math.min(tonumber(at), now), tonumber(ttl)
  local function lapsed(when, why)
    if when < at then return end
    if at + ttl < now then ttl = 0 end
    eachSession(function(_, _, own) ttl = math.max(ttl, own) end)
    at, cause = when, why
  end

  if stepped then lapsed(now, 'clock') end
  if run ~= lastRun then -- the uptime is in whole seconds, and must not be overstated
    lapsed(math.min(now, (time[1] - tonumber((server('uptime_in_seconds'))) + 1) * 1000000), 'restart')
  end
  if former ~= lastFormer and former:find('[^0.]') then -- a promotion sets it
    lapsed(now, 'failover')
    -- A primary that is cut off goes on giving tokens by its clock, until the grace period ends at most.
    raiseTokens(now + math.max(ttl, 15000000))
  elseif not stored and (run == knownRun or mayEvict() and info('stats')('evicted_keys') ~= '0') then
    lapsed(now, 'loss')
  end

  lapse = table.concat({digits(at), digits(ttl), cause, run, former}, ' ')
  if lapse ~= stored then
    erase('l')
    call('ZADD', key, '0', 'l ' .. lapse)
  end
  return run
end
