-- Builds and drops small trees, so the same few megabytes are given out again and again. 174 million writes a round.
local function grow(depth)
  if depth == 0 then return {} end
  return { grow(depth - 1), grow(depth - 1) }
end

for _ = 1, 60 * arg[1] do Tree = grow(14) end
os.exit(0)
