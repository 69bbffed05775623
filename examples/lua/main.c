/* lua FILE: Lua 5.4, unmodified, with a state and a stackful thread for each script.
 *
 * Scripts get spawn(f, ...), join(t), kill(t), sleep(ms), channel(capacity), send(c, n) and recv(c).
 * They share nothing but integers and channels. A count hook is the safepoint that preempts their loops. */
/* pkg-config: lua5.4 */
#include <lauxlib.h>
#include <lualib.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

enum { INSTRUCTIONS_PER_SAFEPOINT = 1000 };

/* Any script may hold a channel, so all are kept until the end. */
struct channel {
    weft_chan *chan;
    struct channel *next;
};
static _Atomic(struct channel *) channels;

/* A Lua error is a longjmp, which stays on the thread's own stack. */
static void check(lua_State *lua, int error)
{
    if (error)
        luaL_error(lua, "%s", weft_strerror(error));
}

static void pass_safepoint(lua_State *lua, lua_Debug *unused)
{
    (void)unused;
    check(lua, weft_poll());
}

static weft_chan *channel_at(lua_State *lua, int index)
{
    luaL_checktype(lua, index, LUA_TLIGHTUSERDATA);
    return lua_touserdata(lua, index);
}

static int script_channel(lua_State *lua)
{
    weft_chan *chan;
    check(lua, weft_chan_create(luaL_optinteger(lua, 1, 0), &chan));
    struct channel *kept = malloc(sizeof *kept);
    if (!kept) {
        weft_chan_destroy(chan);
        return luaL_error(lua, "out of memory");
    }
    kept->chan = chan;
    kept->next = atomic_exchange(&channels, kept);
    lua_pushlightuserdata(lua, chan);
    return 1;
}

static int script_send(lua_State *lua)
{
    check(lua, weft_chan_send(channel_at(lua, 1), luaL_checkinteger(lua, 2), WEFT_NEVER));
    return 0;
}

static int script_recv(lua_State *lua)
{
    weft_word value;
    check(lua, weft_chan_recv(channel_at(lua, 1), &value, WEFT_NEVER));
    lua_pushinteger(lua, (lua_Integer)value);
    return 1;
}

static int script_sleep(lua_State *lua)
{
    lua_Integer ms = luaL_checkinteger(lua, 1);
    luaL_argcheck(lua, ms >= 0 && ms < INT64_MAX / WEFT_MS, 1, "out of range");
    check(lua, weft_sleep(ms * WEFT_MS));
    return 0;
}

/* Gives true if the script ran to its end, and false if it failed or was killed. */
static int script_join(lua_State *lua)
{
    weft_word failed;
    int error = weft_join(luaL_checkinteger(lua, 1), &failed, WEFT_NEVER);
    check(lua, error == WEFT_EKILLED ? 0 : error);
    lua_pushboolean(lua, !error && !failed);
    return 1;
}

/* The exception is never caught, so no pcall can keep the script alive. */
static int script_kill(lua_State *lua)
{
    check(lua, weft_throw_to(luaL_checkinteger(lua, 1), 0));
    return 0;
}

static int script_spawn(lua_State *lua);

static int open_libraries(lua_State *lua)
{
    static const luaL_Reg calls[] = {
        {"spawn", script_spawn},     {"join", script_join}, {"kill", script_kill}, {"sleep", script_sleep},
        {"channel", script_channel}, {"send", script_send}, {"recv", script_recv}, {NULL, NULL}};
    luaL_requiref(lua, LUA_GNAME, luaopen_base, true);
    luaL_setfuncs(lua, calls, 0);
    return 0;
}

static lua_State *new_state(void)
{
    lua_State *lua = luaL_newstate();
    if (!lua)
        return NULL;
    lua_pushcfunction(lua, open_libraries);
    if (lua_pcall(lua, 0, 0, 0) != LUA_OK) {
        lua_close(lua);
        return NULL;
    }
    lua_sethook(lua, pass_safepoint, LUA_MASKCOUNT, INSTRUCTIONS_PER_SAFEPOINT);
    return lua;
}

/* The state's stack holds a function and its arguments. To be killed, or shut down, is no error to report. */
static weft_word run_script(weft_word state)
{
    lua_State *lua = (lua_State *)state;
    bool failed = lua_pcall(lua, lua_gettop(lua) - 1, 0, 0) != LUA_OK;
    if (failed && weft_poll() == 0)
        fprintf(stderr, "lua: %s\n", lua_isstring(lua, -1) ? lua_tostring(lua, -1) : "an error with no text");
    lua_close(lua);
    return failed;
}

static int append(lua_State *lua, const void *bytes, size_t size, void *out)
{
    (void)lua;
    return fwrite(bytes, 1, size, out) != size;
}

/* The function crosses as bytecode, and its one upvalue, if any, becomes the new state's globals. */
static bool copy_call(lua_State *from, lua_State *to)
{
    char *code = NULL;
    size_t size;
    int count = lua_gettop(from);
    FILE *out = open_memstream(&code, &size);
    lua_pushvalue(from, 1);
    bool dumped = out && lua_dump(from, append, out, false) == 0;
    bool copied = out && fclose(out) == 0 && dumped && luaL_loadbuffer(to, code, size, "spawn") == LUA_OK &&
                  lua_checkstack(to, count);
    free(code);
    for (int i = 2; copied && i <= count; i++) {
        if (lua_isinteger(from, i))
            lua_pushinteger(to, lua_tointeger(from, i));
        else
            lua_pushlightuserdata(to, lua_touserdata(from, i));
    }
    return copied;
}

static int script_spawn(lua_State *lua)
{
    int count = lua_gettop(lua);
    luaL_argexpected(lua, lua_isfunction(lua, 1) && !lua_iscfunction(lua, 1), 1, "Lua function");
    for (int i = 2; i <= count; i++)
        luaL_argexpected(lua, lua_isinteger(lua, i) || lua_islightuserdata(lua, i), i, "integer or channel");
    const char *upvalue;
    for (int i = 1; (upvalue = lua_getupvalue(lua, 1, i)); i++, lua_settop(lua, count))
        if (strcmp(upvalue, "_ENV") != 0)
            return luaL_error(lua, "a spawned function cannot share the local '%s'", upvalue);
    weft_tid thread = 0;
    lua_State *child = new_state();
    int error = child && copy_call(lua, child) ? weft_spawn(run_script, (weft_word)child, NULL, &thread)
                                               : WEFT_ENOMEM;
    if (error && child)
        lua_close(child);
    check(lua, error);
    lua_pushinteger(lua, (lua_Integer)thread);
    return 1;
}

static weft_word run_file(weft_word path)
{
    lua_State *lua = new_state();
    if (lua && luaL_loadfilex(lua, (const char *)path, "t") == LUA_OK)
        return run_script((weft_word)lua);
    fprintf(stderr, "lua: %s\n", lua ? lua_tostring(lua, -1) : "out of memory");
    if (lua)
        lua_close(lua);
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: lua FILE\n", stderr);
        return 2;
    }
    weft_runtime *rt;
    weft_word failed = true;
    int error = weft_create(NULL, &rt);
    if (error || (error = weft_run(rt, run_file, (weft_word)argv[1], &failed)))
        fprintf(stderr, "lua: %s. %s\n", weft_strerror(error), weft_error_detail());
    weft_destroy(rt);
    for (struct channel *kept; (kept = channels); free(kept)) {
        channels = kept->next;
        weft_chan_destroy(kept->chan);
    }
    return error || failed;
}
