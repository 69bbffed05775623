/* The evaluator: a machine whose registers and stack are in the heap, so a thread needs no C stack.
 * `m` is the slots of a MACHINE. It holds only for one transition, as the next may move it. */
#include "lisp.h"

enum { KIND, REST, FRAME_ENV, DONE, BELOW }; /* the slots of a FRAME, whose KIND is a form or one of: */
enum { ARGUMENT = TRY + 1, HANDLER };

void define_forms(void)
{
    static const char *const names[] = {"quote", "if", "lambda", "define", "set!", "begin", "let", "try"};
    for (int form = QUOTE; form <= TRY; form++)
        SLOTS(intern(names[form - QUOTE]))[FORM] = form;
}

value make_machine(value expr, value env)
{
    return MAKE(MACHINE, integer(EVALUATING), expr, env, NIL, NIL, NIL);
}

static void enter(value *m, enum mode mode, int slot, value v)
{
    m[MODE] = integer(mode);
    m[slot] = v;
}

void give(value *m, value result)
{
    enter(m, RETURNING, RESULT, result);
}

void raise_value(value *m, value exception)
{
    enter(m, RAISING, RESULT, exception);
}

/* Evaluate `expr`, and then come back to a frame. */
static void descend(value *m, value expr, int kind, value rest, value done)
{
    m[STACK] = MAKE(FRAME, integer(kind), rest, m[ENV], done, m[STACK]);
    enter(m, EVALUATING, EXPR, expr);
}

/* The last expression leaves no frame, so tail calls take no room. */
static void begin(value *m, value body)
{
    if (cdr(body))
        descend(m, car(body), BEGIN, cdr(body), NIL);
    else
        enter(m, EVALUATING, EXPR, car(body));
}

/* A name in place of a list, or at the end of one, stands for all the values that are left. */
static value *place_of(value name, value env)
{
    for (; env; env = SLOTS(env)[OUTER]) {
        value names = SLOTS(env)[NAMES], *values = &SLOTS(env)[VALUES];
        for (; is(names, PAIR); names = cdr(names), values = &SLOTS(*values)[CDR])
            if (car(names) == name)
                return &SLOTS(*values)[CAR];
        if (names == name)
            return values;
    }
    return &SLOTS(name)[GLOBAL];
}

static void evaluate(value *m)
{
    value expr = m[EXPR], first = car(cdr(expr)), rest = cdr(cdr(expr));
    enum form form = is(car(expr), SYMBOL) ? SLOTS(car(expr))[FORM] : NO_FORM;
    if (!is(expr, PAIR)) {
        value v = is(expr, SYMBOL) ? *place_of(expr, m[ENV]) : expr;
        v == unbound ? raise_value(m, MAKE(PAIR, intern("unbound"), expr)) : give(m, v);
    } else if (form == NO_FORM) {
        descend(m, car(expr), ARGUMENT, cdr(expr), NIL);
    } else if (form == QUOTE || form == LAMBDA) {
        give(m, form == QUOTE ? first : MAKE(CLOSURE, first, rest, m[ENV]));
    } else if (form == BEGIN) {
        begin(m, cdr(expr));
    } else if (form == IF || form == TRY) {
        descend(m, first, form, rest, NIL);
    } else if (form == DEFINE && is(car(first), SYMBOL)) {
        give(m, SLOTS(car(first))[GLOBAL] = MAKE(CLOSURE, cdr(first), rest, m[ENV]));
    } else if (is(first, SYMBOL)) {
        descend(m, car(rest), form, cdr(rest), first);
    } else {
        raise_value(m, MAKE(PAIR, intern("bad-syntax"), expr));
    }
}

/* The values came last first, and nothing else points to their pairs. */
static value reverse(value list)
{
    value reversed = NIL;
    for (value next; list; reversed = list, list = next) {
        next = cdr(list);
        SLOTS(list)[CDR] = reversed;
    }
    return reversed;
}

static void apply(value *m, value call)
{
    value function = car(call), values = cdr(call);
    if (is(function, PRIMITIVE))
        return enter(m, CALLING, PENDING, call);
    if (!is(function, CLOSURE))
        return raise_value(m, MAKE(PAIR, intern("not-a-function"), function));
    value names = SLOTS(function)[NAMES];
    for (; is(names, PAIR) && values; names = cdr(names))
        values = cdr(values);
    if (is(names, PAIR) || (!names && values))
        return raise_value(m, MAKE(PAIR, intern("wrong-arguments"), cdr(call)));
    m[ENV] = MAKE(SCOPE, SLOTS(function)[NAMES], cdr(call), SLOTS(function)[SCOPE_OF]);
    begin(m, SLOTS(function)[BODY]);
}

/* Hand the result, or the exception, to the top frame. */
static void ascend(value *m)
{
    value *frame = SLOTS(m[STACK]), result = m[RESULT], rest = frame[REST], done = frame[DONE];
    intptr_t kind = integer_of(frame[KIND]);
    m[STACK] = frame[BELOW];
    m[ENV] = frame[FRAME_ENV];
    if (m[MODE] == integer(RAISING)) {
        if (kind == TRY)
            descend(m, car(rest), HANDLER, NIL, result);
    } else if (kind == ARGUMENT) {
        done = MAKE(PAIR, result, done);
        is(rest, PAIR) ? descend(m, car(rest), ARGUMENT, cdr(rest), done) : apply(m, reverse(done));
    } else if (kind == HANDLER) {
        apply(m, MAKE(PAIR, result, MAKE(PAIR, done, NIL)));
    } else if (kind == IF) {
        enter(m, EVALUATING, EXPR, car(result ? rest : cdr(rest)));
    } else if (kind == DEFINE || kind == SET) {
        *place_of(done, kind == SET ? m[ENV] : NIL) = result;
    } else if (kind == LET || kind == BEGIN) {
        m[ENV] = kind == LET ? MAKE(SCOPE, done, result, m[ENV]) : m[ENV];
        begin(m, rest);
    }
}

/* Turn the end of a wait, or a safepoint's code, into the machine's next move. It allocates nothing. */
static void hear(value *m, int status, int chosen, value result)
{
    if (status == WEFT_ETHROWN)
        weft_catch(&result);
    if (status == WEFT_ETHROWN || status == WEFT_EKILLED) {
        raise_value(m, result);
    } else if (status && status != WEFT_ETIMEDOUT) {
        raise_value(m, intern(status == WEFT_EDEADLOCK ? "deadlock" : weft_strerror(status)));
    } else if (m[MODE] == integer(SELECTING) && chosen >= 0) {
        m[EXPR] = integer(chosen);
        enter(m, CHOSEN, RESULT, result);
    } else if (m[MODE] == integer(SELECTING) || m[MODE] == integer(WAITING)) {
        give(m, result);
    }
}

/* A thread that ends with an exception raised counts as killed, which its joiner sees. */
static weft_step_next finish(weft_step *step, const value *m)
{
    if (m[MODE] == integer(RAISING) && weft_throw_to(weft_self(), m[RESULT]) == WEFT_ESHUTDOWN)
        return weft_step_done(step, NIL);
    return weft_step_done(step, m[RESULT]);
}

weft_step_next run_machine(weft_step *step)
{
    hear(SLOTS(step->state), step->status, step->chosen, step->value);
    for (weft_step_next next;;) {
        int status = weft_poll();
        if (status == WEFT_ETHROWN)
            hear(SLOTS(step->state), status, -1, NIL);
        if (status == WEFT_ESHUTDOWN)
            return weft_step_done(step, NIL);
        if (status == WEFT_EYIELD || heap_reserve() == WEFT_EYIELD)
            return weft_step_yield(step);

        value *m = SLOTS(step->state);
        enum mode mode = integer_of(m[MODE]);
        if (mode == EVALUATING)
            evaluate(m);
        else if (mode == CHOSEN)
            give(m, MAKE(PAIR, m[EXPR], m[RESULT]));
        else if (mode != CALLING && m[STACK])
            ascend(m);
        else if (mode != CALLING)
            return finish(step, m);
        else if (call_primitive(step, car(m[PENDING]), cdr(m[PENDING]), &next))
            return next;
    }
}
