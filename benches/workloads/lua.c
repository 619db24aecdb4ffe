// Runs a script of calls, tables, strings, floats and coroutines.
#include "lauxlib.h"
#include "lualib.h"

static const char script[] =
    "local function ways(n) if n < 3 then return n end return ways(n - 1) + ways(n - 2) end\n"
    "local words, counts = {}, {}\n"
    "for i = 1, 150000 do words[i] = ('w%x'):format(i * 2654435761 % 50021) end\n"
    "for word in table.concat(words, ' '):gmatch('%w+') do counts[word] = (counts[word] or 0) + 1 end\n"
    "table.sort(words, function(a, b) return a > b end)\n"
    "local inside = 0\n"
    "for y = -1, 1, 0.005 do for x = -2, 1, 0.005 do\n"
    "  local r, i, n = 0, 0, 0\n"
    "  while n < 50 and r * r + i * i < 4 do r, i, n = r * r - i * i + x, 2 * r * i + y, n + 1 end\n"
    "  if n == 50 then inside = inside + 1 end\n"
    "end end\n"
    "local sum = 0\n"
    "for node in coroutine.wrap(function() for i = 1, 500000 do coroutine.yield({i, i % 7}) end end) do\n"
    "  sum = sum + node[1] * node[2]\n"
    "end\n"
    "print(ways(32), words[1], counts[words[1]], inside, sum)";

int main(void) {
  lua_State *state = luaL_newstate();
  luaL_openlibs(state);
  return luaL_dostring(state, script);
}
