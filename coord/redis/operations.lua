-- The operations but the two of writes.lua, and the choice among them. It follows sessions.lua.

local record = KEYS[#KEYS]

-- Its only key is the record, which a moving Cluster slot may have apart from the locks.
if operation == 'get' then
  if isReplica() then return replica end
  local fields = call('HMGET', record, 'stamp', 'data')
  return {'ok', nowDigits, '', fields[1] or '', fields[2] or ''}
end

-- Returns an entry's token and owner, or nil.
local function locate(name, id)
  expireIn(name)
  return (first('i ' .. name .. ' ' .. id) or ''):match('(%d+) (.+)')
end

local function entry(name, token, id) return 'e ' .. name .. ' ' .. token .. ' ' .. id end

local function reply(members)
  table.insert(members, 1, 'ok')
  return members
end

local operations = {}

-- Runs on each new link, and makes the session if ttl is not 0. It uses every command
-- that the others need, so that a missing right shows before anything is half done.
function operations.attach(ttl, knownRun, floor, expectsCluster, acceptsTwoHolders)
  if first('f') then return {'format'} end
  if isReplica() then return replica end
  local cluster = info('cluster')
  if cluster and cluster('cluster_enabled') == '1' and expectsCluster ~= '1' then return {'cluster'} end
  call('ZREM', key, '')
  erase('-')
  publish('session:' .. session, 'attached')
  local run = survey(knownRun)
  if not run and acceptsTwoHolders ~= '1' then return {'noinfo'} end
  raiseTokens(tonumber(floor)) -- in case the clock is behind
  if not first('s ' .. session) then
    if ttl == '0' then return {'expired', run} end
    extend(session, ttl)
  end
  return {'ok', run}
end

-- Removing first keeps sessions alive on a full server, which refuses only a
-- script's first write.
function operations.renew(ttl)
  local deadline = first('s ' .. session)
  if not deadline then return {'expired'} end
  if isReplica() then return replica end
  forget(session, deadline)
  extend(session, ttl)
  survey()
  return {'ok'}
end

-- Returns a page of the session's entries that come after cursor, each as "<name> <id>".
function operations.owned(cursor, limit)
  local prefix = 'o ' .. session .. ' '
  local members = call('ZRANGEBYLEX', key, '(' .. prefix .. cursor, '(o ' .. session .. '!', 'LIMIT', '0', limit)
  for i, member in ipairs(members) do members[i] = member:sub(#prefix + 1) end
  return reply(members)
end

-- Returns something if it must be called again.
function operations.finish()
  local left = finish(session, first('s ' .. session) or over, 400)
  announceRemovals()
  return {'ok', left == 0 and 'more' or nil}
end

-- Returns how soon to call again, and the positions of those among the given names and IDs that are gone.
function operations.reap(...)
  local result, entries = {'ok', ''}, {...}
  for i = 1, #entries, 2 do
    if not locate(entries[i], entries[i + 1]) then table.insert(result, tostring((i - 1) / 2)) end
  end
  local soonest = first('d')
  if #unfinished > 0 then
    result[2] = '0'
  elseif soonest then -- one that is overdue waits for the Sentinels, or for a request that is not late
    local left = soonest:match('%d+') - now
    result[2] = digits(left >= 0 and left + 1 or 50000)
  end
  return result
end

function operations.list(name, lowest, limit)
  expireIn(name)
  return reply(call('ZRANGEBYLEX', key, '[e ' .. name .. ' ' .. lowest, '(e ' .. name .. '!', 'LIMIT', '0', limit))
end

-- Returns the n entries ahead of one, without their data, less those of the first release, whose removal
-- is not announced singly. The documented rights allow no reading backwards, so it bisects the tokens.
function operations.ahead(name, id, n)
  local token = locate(name, id)
  if not token then return {'gone'} end
  n = tonumber(n)
  local queue = 'e ' .. name .. ' '
  local function from(lowest) return call('ZRANGEBYLEX', key, '[' .. queue .. digits(lowest), '(' .. queue .. token, 'LIMIT', '0', 2 * n + 1) end
  local page, high = from(0), tonumber(token) -- fewer than n are ahead from high on
  while #page > 2 * n and n > 0 do
    local low = tonumber(page[1]:match('%d+', #queue + 1))
    local middle = low + math.ceil((high - low) / 2)
    local later = from(middle)
    if #later >= n then page = later else high = middle end
  end
  local members = {}
  for i = math.max(#page - n, 0) + 1, #page do
    local member, other = page[i]:match('^(e %S+ %d+ (%S+) )')
    local _, owner = locate(name, other)
    if owner and ttlOf(owner) then table.insert(members, member) end
  end
  return reply(members)
end

function operations.read(name, id)
  local token = locate(name, id)
  return token and reply(all(entry(name, token, id))) or {'gone'}
end

function operations.rewrite(name, id, data, conditional, old)
  local token = locate(name, id)
  if not token then return {'gone'} end
  if conditional == '1' and first(entry(name, token, id)) ~= old then return {'conflict'} end
  publish('queue:' .. name, 'doubt ' .. id)
  erase(entry(name, token, id))
  call('ZADD', key, '0', entry(name, token, id) .. ' ' .. data)
  return {'ok'}
end

-- Returns a page of the names that start with prefix and come after cursor.
function operations.names(prefix, cursor, limit)
  local names, from = {}, cursor == '' and '[i ' .. prefix or '[i ' .. cursor .. '!'
  for n = 1, tonumber(limit) do
    local member = call('ZRANGEBYLEX', key, from, '(i ' .. prefix .. '\127', 'LIMIT', 0, 1)[1]
    if not member then break end
    names[n] = member:match('^i (%S+)')
    from = '[i ' .. names[n] .. '!'
  end
  return reply(names)
end

-- Returns the status that refuses a write which the server could forget, or nil.
local function refuseVolatile()
  local persistence = info('persistence')
  if not persistence then return 'unknown' end
  if persistence('aof_enabled') ~= '1' then return 'noaof' end
  return mayEvict() and 'evicts' or nil
end

-- Lets the WAIT that follows cover all that came before, by making a write. Returns
-- the reply that refuses a caller who would wait for another number of replicas.
local function prepareWait(awaited)
  local replication = info('replication')
  if not replication then return nil end
  local _, online = select(2, replication('role')):gsub('state=online', '')
  if online ~= tonumber(awaited) then return {'replicas', tostring(online)} end
  if online > 0 then
    erase('-') -- first, for a full server
    call('ZADD', key, '0', '- ')
    erase('-')
  end
end

function operations.settle(awaited) return prepareWait(awaited) or {'ok'} end

-- awaited is -1 for a record that may be forgotten.
function operations.swap(awaited, space, name, guard, old, stamp, data)
  if awaited ~= '-1' then
    local refusal = stamp ~= '' and refuseVolatile()
    if refusal then return {refusal} end
    if stamp ~= '' then call('ZADD', key, 'XX', 0, '- ') end -- fails on a full server
    local other = prepareWait(awaited)
    if other then return other end
  end
  if guard ~= '' and (select(2, locate(name, guard)) ~= session or not first('s ' .. session)) then return {'gone'} end
  if (call('HGET', record, 'stamp') or '') ~= old then return {'conflict'} end
  publish(space .. ':' .. name, 'changed')
  if stamp == '' then
    call('DEL', record)
  else
    call('HSET', record, 'stamp', stamp, 'data', data)
  end
  return {'ok'}
end

if stepped then -- nobody has had the time to renew that the clock skipped
  eachSession(function(id, deadline, ttl)
    forget(id, deadline)
    extend(id, ttl)
  end)
  survey()
elseif now <= latest and operation ~= 'attach' then -- a lapse must be recorded while its sessions are known
  expire()
end

local result
if operation ~= 'enqueue' then
  result = operations[operation](unpack(ARGV, firstArgument))
elseif first('s ' .. session) then
  for i = 1, ARGV[firstArgument] do expireIn(ARGV[firstArgument + 3 * i - 2]) end
  result = enqueue(some('c', '1')[1])
  result[3] = lapse
  return result
else
  result = {'expired'}
end
if result.err then return result end
call('ZREM', key, '') -- fails on a replica, whose answer may be stale
table.insert(result, 2, nowDigits)
table.insert(result, 3, lapse)
return result
