/* The primitives. A call stays in the machine's PENDING slot while it waits, which keeps its MVars alive. */
#include "lisp.h"

enum { MOST_CLAUSES = 16 };

/* Each letter is an argument: an integer, pair, closure, MVar, thread or anything; a star is any number. */
/* clang-format off */
#define PRIMITIVES(X) \
    X(ADD, "+", "ii") X(SUBTRACT, "-", "ii") X(MULTIPLY, "*", "ii") X(LESS, "<", "ii") X(SAME, "=", "..") \
    X(CONS, "cons", "..") X(HEAD, "car", "p") X(TAIL, "cdr", "p") X(LIST, "list", "*") X(PRINT, "print", "*") \
    X(RAISE, "raise", ".") X(COLLECT, "collect", "") X(COLLECTIONS, "collections", "") \
    X(CAPABILITY, "capability", "") X(MVAR, "mvar", "") X(SPAWN, "spawn", "c") X(KILL, "kill", "t.") \
    X(TAKE, "take", "m") X(PUT, "put", "m.") X(JOIN, "join", "t") X(SLEEP, "sleep", "i") X(SELECT, "select", "*")
#define AS_CODE(code, name, signature) code,
#define AS_ROW(code, name, signature) {name, signature},
enum primitive { PRIMITIVES(AS_CODE) PRIMITIVE_COUNT };
static const struct { const char *name, *signature; } primitives[] = {PRIMITIVES(AS_ROW)};
/* clang-format on */

void define_primitives(void)
{
    for (int code = 0; code < PRIMITIVE_COUNT; code++)
        SLOTS(intern(primitives[code].name))[GLOBAL] = MAKE_STATIC(PRIMITIVE, code);
}

static bool fits(const char *signature, value args)
{
    for (; *signature && *signature != '*'; signature++, args = cdr(args)) {
        char letter = *signature;
        enum type type = letter == 'p' ? PAIR : letter == 'c' ? CLOSURE : letter == 'm' ? BOX : THREAD;
        if (!args || !(letter == '.' || (letter == 'i' ? car(args) & 1 : is(car(args), type))))
            return false;
    }
    return *signature || !args;
}

static void calculate(value *m, enum primitive code, intptr_t a, intptr_t b)
{
    intptr_t n = code == ADD ? a + b : a - b;
    if ((code == MULTIPLY && __builtin_mul_overflow(a, b, &n)) || integer_of(integer(n)) != n)
        raise_value(m, intern("overflow"));
    else
        give(m, integer(n));
}

static value print_line(value values)
{
    flockfile(stdout);
    for (; values; values = cdr(values)) {
        print(stdout, car(values), 0);
        fputs(cdr(values) ? " " : "", stdout);
    }
    putchar('\n');
    funlockfile(stdout);
    return NIL;
}

static void spawn(value *m, value closure)
{
    value thread = make_resource(THREAD), machine = make_machine(MAKE(PAIR, closure, NIL), NIL);
    int error = weft_spawn_stackless(run_machine, machine, NULL, &resource_of(thread)->thread);
    error ? raise_value(m, intern(weft_strerror(error))) : give(m, thread);
}

static weft_ns milliseconds(value v)
{
    intptr_t n = integer_of(v);
    return n <= 0 ? 0 : n < INT64_MAX / WEFT_MS ? n * WEFT_MS : INT64_MAX;
}

/* Each argument is an MVar to take from, a pair of an MVar and what to put there, or a time limit. */
static bool begin_select(weft_step *step, value args, weft_step_next *next)
{
    weft_clause clauses[MOST_CLAUSES];
    weft_deadline deadline = WEFT_NEVER;
    size_t n = 0;
    for (; args; args = cdr(args)) {
        value arg = car(args);
        if (arg & 1 && !cdr(args)) {
            deadline = weft_after(milliseconds(arg));
        } else if (n < MOST_CLAUSES && is(arg, BOX)) {
            clauses[n++] = weft_on_take(&resource_of(arg)->mvar, NULL);
        } else if (n < MOST_CLAUSES && is(car(arg), BOX)) {
            clauses[n++] = weft_on_put(&resource_of(car(arg))->mvar, cdr(arg));
        } else {
            raise_value(SLOTS(step->state), MAKE(PAIR, intern("wrong-arguments"), args));
            return false;
        }
    }
    SLOTS(step->state)[MODE] = integer(SELECTING);
    *next = weft_step_select(step, clauses, n, deadline);
    return true;
}

static weft_step_next begin_wait(weft_step *step, enum primitive code, value a, value b)
{
    SLOTS(step->state)[MODE] = integer(WAITING);
    if (code == SLEEP)
        return weft_step_sleep(step, milliseconds(a));
    struct resource *resource = resource_of(a);
    weft_clause clause = code == TAKE  ? weft_on_take(&resource->mvar, NULL)
                         : code == PUT ? weft_on_put(&resource->mvar, b)
                                       : weft_on_join(resource->thread, NULL);
    return weft_step_wait(step, clause, WEFT_NEVER);
}

static value answer(enum primitive code, value args, value a, value b)
{
    /* clang-format off */
    switch (code) {
    case LESS: return integer_of(a) < integer_of(b) ? integer(1) : NIL;
    case SAME: return a == b ? integer(1) : NIL;
    case CONS: return MAKE(PAIR, a, b);
    case HEAD: return car(a);
    case TAIL: return cdr(a);
    case PRINT: return print_line(args);
    case COLLECT: return heap_request_collection(), NIL;
    case COLLECTIONS: return integer(collections);
    case CAPABILITY: return integer(weft_current_cap());
    case MVAR: return make_resource(BOX);
    case KILL: return weft_cancel(resource_of(a)->thread, b) == 0 ? integer(1) : NIL;
    default: return args;
    }
    /* clang-format on */
}

bool call_primitive(weft_step *step, value primitive, value args, weft_step_next *next)
{
    enum primitive code = SLOTS(primitive)[0];
    value *m = SLOTS(step->state), a = car(args), b = car(cdr(args));
    if (!fits(primitives[code].signature, args))
        raise_value(m, MAKE(PAIR, intern("wrong-arguments"), args));
    else if (code == SELECT)
        return begin_select(step, args, next);
    else if (code >= TAKE)
        return *next = begin_wait(step, code, a, b), true;
    else if (code <= MULTIPLY)
        calculate(m, code, integer_of(a), integer_of(b));
    else if (code == SPAWN)
        spawn(m, a);
    else if (code == RAISE)
        raise_value(m, a);
    else
        give(m, answer(code, args, a, b));
    return false;
}
