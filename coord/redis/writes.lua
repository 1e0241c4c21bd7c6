-- One namespace's sessions and queues, as members of one sorted set that is
-- read in byte order. Being one key, it is evicted, moved or deleted whole.
--
--   c <token>                         the last token
--   d <deadline> <session>            sessions by deadline, which is 0 while one is being removed
--   s <session> <deadline>            sessions by ID
--   e <name> <token> <id> <data>      entries in queue order
--   i <name> <id> <token> <session>   entries by ID
--   o <session> <name> <id>           entries by owner
--   l <time> <ttl> <cause> <run> <replication>   the last lapse, and the server last seen
--
-- Only data can hold a space. Redis does not roll back, so each operation
-- checks first and writes last. Publishing can be refused too, so a hint goes
-- before its write. News of a removal, which grants locks, must go after.
--
-- This file, sessions.lua and operations.lua are one script, in that order. Locking and
-- releasing come first, as each call pays for every function that is defined on its way.
-- Numbers go to Redis as text, which it would otherwise have to format.

local call, key = redis.call, KEYS[1]
local operation, channels, session = ARGV[1], ARGV[2], ARGV[3]
-- Whether the client has seen a step of the clock. sessions.lua reads the next two.
local stepped = ARGV[4] == '1'
local firstArgument = 7

-- IDs by name, so that the removals of one step travel in one message.
local removed = {}

-- Removes an entry if it exists. A right guess at its token and owner saves looking it up.
local function remove(name, id, token, owner)
  local index = 'i ' .. name .. ' ' .. id .. ' '
  if not token or call('ZREM', key, index .. token .. ' ' .. owner, 'o ' .. owner .. ' ' .. name .. ' ' .. id) < 2 then
    local member = call('ZRANGEBYLEX', key, '[' .. index, '(' .. index .. '~', 'LIMIT', '0', '1')[1]
    if not member then return false end
    token, owner = member:sub(#index + 1, #index + 16), member:sub(#index + 18)
    call('ZREM', key, member, 'o ' .. owner .. ' ' .. name .. ' ' .. id)
  end
  local entry = 'e ' .. name .. ' ' .. token .. ' ' .. id
  call('ZREMRANGEBYLEX', key, '[' .. entry .. ' ', '(' .. entry .. '!')
  local ids = removed[name]
  if ids then ids[#ids + 1] = id else removed[name] = {id} end
  return true
end

-- An expiry comes with the time, so that waiters can tell if it came early.
local function announceRemovals(expiry)
  for name, ids in pairs(removed) do
    local channel = channels .. 'queue:' .. name
    if expiry then call('PUBLISH', channel, 'expiry ' .. expiry) end
    call('PUBLISH', channel, 'removed ' .. table.concat(ids, ' '))
    for i = 1, #ids do call('PUBLISH', channel .. '#' .. ids[i], 'changed') end
    removed[name] = nil
  end
end

-- Takes the name, ID and token of each entry, and returns the positions of those that were gone.
if operation == 'remove' then
  local reply = {'ok', '', ''}
  for i = firstArgument, #ARGV, 3 do
    if not remove(ARGV[i], ARGV[i + 1], ARGV[i + 2], session) then reply[#reply + 1] = tostring((i - firstArgument) / 3) end
  end
  announceRemovals()
  return reply
end

local time = call('TIME')
local now = time[1] * 1000000 + time[2]
local nowDigits = #time[1] == 10 and time[1] .. ('00000' .. time[2]):sub(-6) or string.format('%016.0f', now)

-- Takes a count, the name, ID and data of so many entries, and the name, lowest token and limit of each
-- listing. Returns the first entry's token, which the others follow by one, and the listings, each ended by ''.
-- counter is the member with the last token, if there is one.
local function enqueue(counter)
  local first = counter and math.max(counter:sub(3) + 1, now) or now
  local listings = firstArgument + 1 + 3 * ARGV[firstArgument]
  local reply, members, hinted = {'ok', nowDigits, ''}, {}, {}
  local number, token = first, nil
  for i = firstArgument + 1, listings - 1, 3 do
    local name, id, n = ARGV[i], ARGV[i + 1], #members
    if not hinted[name] then hinted[name] = call('PUBLISH', channels .. 'queue:' .. name, 'changed') end
    number, token = number + 1, number == now and nowDigits or string.format('%016.0f', number)
    reply[4] = reply[4] or token
    members[n + 1], members[n + 2] = '0', 'e ' .. name .. ' ' .. token .. ' ' .. id .. ' ' .. ARGV[i + 2]
    members[n + 3], members[n + 4] = '0', 'i ' .. name .. ' ' .. id .. ' ' .. token .. ' ' .. session
    members[n + 5], members[n + 6] = '0', 'o ' .. session .. ' ' .. name .. ' ' .. id
  end
  call('ZADD', key, '0', 'c ' .. token, unpack(members))
  if counter then call('ZREM', key, counter) end
  for i = listings, #ARGV, 3 do
    local page = call('ZRANGEBYLEX', key, '[e ' .. ARGV[i] .. ' ' .. ARGV[i + 1], '(e ' .. ARGV[i] .. '!', 'LIMIT', '0', ARGV[i + 2])
    local n = #reply
    for j = 1, #page do reply[n + j] = page[j] end
    reply[#reply + 1] = ''
  end
  return reply
end

-- The usual case: the session lives, and none is due to expire. The first two members are the last token and the soonest deadline.
if operation == 'enqueue' and not stepped then
  local counter, soonest = unpack(call('ZRANGEBYLEX', key, '[c ', '(d!', 'LIMIT', '0', '2'))
  if soonest and counter:sub(1, 1) == 'c' and tonumber(soonest:sub(3, 18)) >= now and (soonest:sub(20) == session or
      call('ZRANGEBYLEX', key, '[s ' .. session .. ' ', '(s ' .. session .. '!', 'LIMIT', '0', '1')[1]) then
    return enqueue(counter)
  end
end
