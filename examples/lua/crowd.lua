-- 10,000 scripts sleep and pass numbers down a chain, while four others loop for ever.
local SCRIPTS, LAPS = 10000, 3

local hogs = {}
for i = 1, 4 do
    hogs[i] = spawn(function() while true do end end)
end

local function relay(number, laps, from, to)
    sleep(number % 10)
    for _ = 1, laps do
        send(to, recv(from) + number)
    end
end

local first = channel(LAPS)
local last, relays = first, {}
for number = 1, SCRIPTS do
    local to = channel(number % 2)
    relays[number] = spawn(relay, number, LAPS, last, to)
    last = to
end

-- Each of the hogs has had the processor by now, and has been made to give it back.
sleep(20)
local killed = 0
for _, hog in ipairs(hogs) do
    kill(hog)
    killed = killed + (join(hog) and 0 or 1)
end
print("endless loops killed", killed)

for lap = 1, LAPS do
    send(first, lap)
end
for lap = 1, LAPS do
    print("lap", lap, recv(last))
end

local finished = 0
for _, script in ipairs(relays) do
    finished = finished + (join(script) and 1 or 0)
end
print("scripts finished", finished)
