/* A small Lisp with stackless threads and a copying collector. docs/embedding.md walks through it. */
#ifndef LISP_H
#define LISP_H

#include <stdio.h>
#include <weft/fields.h>
#include <weft/weft.h>

/* 0 is the empty list, and false. An odd word is an integer. Any other points to an object. */
typedef weft_word value;
#define NIL ((value)0)

enum type { PAIR, CLOSURE, SCOPE, FRAME, MACHINE, SYMBOL, PRIMITIVE, BOX, THREAD, MOVED };

struct object {
    uint32_t type, size;
    value slots[];
};

enum { CAR, CDR };                                /* the slots of a PAIR */
enum { NAMES, BODY, SCOPE_OF };                   /* a CLOSURE */
enum { VALUES = 1, OUTER };                       /* a SCOPE, after its NAMES */
enum { NAME, GLOBAL, FORM, NEXT_SYMBOL };         /* a SYMBOL, which is never in the heap */
enum { MODE, EXPR, ENV, RESULT, STACK, PENDING }; /* a MACHINE: all that a thread is */

enum mode { EVALUATING, RETURNING, RAISING, CALLING, WAITING, SELECTING, CHOSEN };
enum form { NO_FORM, QUOTE, IF, LAMBDA, DEFINE, SET, BEGIN, LET, TRY };

#define SLOTS(v) (((struct object *)(v))->slots)
#define MAKE(type, ...) make(type, (value[]){__VA_ARGS__}, sizeof((value[]){__VA_ARGS__}) / sizeof(value))
#define MAKE_STATIC(type, ...) \
    make_static(type, (value[]){__VA_ARGS__}, sizeof((value[]){__VA_ARGS__}) / sizeof(value))

static inline value integer(intptr_t n)
{
    return (value)n << 1 | 1;
}

static inline intptr_t integer_of(value v)
{
    return (intptr_t)v >> 1;
}

static inline bool is(value v, enum type type)
{
    return v && !(v & 1) && ((struct object *)v)->type == type;
}

/* Both give NIL for what is not a pair, so that no malformed expression can crash the interpreter. */
static inline value car(value v)
{
    return is(v, PAIR) ? SLOTS(v)[CAR] : NIL;
}

static inline value cdr(value v)
{
    return is(v, PAIR) ? SLOTS(v)[CDR] : NIL;
}

/* heap.c */

/* What a BOX or a THREAD points to. It is outside the heap, because an MVar must not move. */
struct resource {
    weft_mvar mvar;
    weft_tid thread;
    bool is_live;
    struct resource *next;
};

extern const weft_field nursery_field;
extern size_t collect_every, collections;

void *must_have(void *memory);
void heap_open(weft_runtime *rt);
void heap_close(void);

/* Make room for one transition. This is the only place where objects move. Returns: 0 or WEFT_EYIELD. */
int heap_reserve(void);
void heap_request_collection(void);

value make(enum type type, const value *slots, size_t size);
value make_static(enum type type, const value *slots, size_t size); /* it must not point into the heap */
value make_resource(enum type type);

static inline struct resource *resource_of(value v)
{
    return (struct resource *)SLOTS(v)[0]; /* NOLINT(*NullDereference): callers check its type */
}

/* syntax.c */

extern value symbols, unbound;
value intern(const char *name);
value read_program(FILE *in, const char *path);
void print(FILE *out, value v, int depth);

/* eval.c */

void define_forms(void);
value make_machine(value expr, value env);
weft_step_next run_machine(weft_step *step);
void give(value *m, value result);
void raise_value(value *m, value exception);

/* primitives.c */

void define_primitives(void);

/* Returns: false if the machine has its answer, and true if the step must return *next to get one. */
bool call_primitive(weft_step *step, value primitive, value args, weft_step_next *next);

#endif
