-- about: Lua builds and drops small trees; almost all of its time is allocation
-- run: lua5.4 $SRC
local function grow(depth)
  if depth == 0 then return {} end
  return { grow(depth - 1), grow(depth - 1) }
end

local function count(tree)
  if not tree[1] then return 1 end
  return 1 + count(tree[1]) + count(tree[2])
end

local nodes = 0
for _ = 1, 60 do nodes = nodes + count(grow(14)) end
print(nodes)
