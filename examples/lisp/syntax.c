/* Reading and printing. The program lies outside the heap, and lasts as long as the process. */
#include <ctype.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "lisp.h"

enum { DEEPEST = 500, LONGEST_NAME = 127 };

static struct object no_value = {.type = PRIMITIVE};
value symbols, unbound = (value)&no_value;

value intern(const char *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    value symbol = symbols;
    while (symbol && strcmp((char *)SLOTS(symbol)[NAME], name) != 0)
        symbol = SLOTS(symbol)[NEXT_SYMBOL];
    if (!symbol)
        symbols = symbol = MAKE_STATIC(SYMBOL, (value)must_have(strdup(name)), unbound, NO_FORM, symbols);
    pthread_mutex_unlock(&lock);
    return symbol;
}

struct reader {
    FILE *in;
    const char *path;
    int line;
};

static _Noreturn void refuse(const struct reader *r, const char *why)
{
    fprintf(stderr, "%s:%d: %s\n", r->path, r->line, why);
    exit(2);
}

/* The next character that is neither space nor comment, which stays unread. */
static int peek(struct reader *r)
{
    for (bool in_comment = false;;) {
        int c = getc(r->in);
        r->line += c == '\n';
        in_comment = c == ';' || (in_comment && c != '\n');
        if (c == EOF || !(in_comment || isspace(c)))
            return ferror(r->in) ? refuse(r, strerror(errno)), EOF : ungetc(c, r->in);
    }
}

static value read_atom(struct reader *r)
{
    char text[LONGEST_NAME + 1], *end;
    if (fscanf(r->in, "%127[^() \t\r\n;']", text) != 1)
        refuse(r, "an expression is missing, or there is a ) too many");
    if (strlen(text) == LONGEST_NAME)
        refuse(r, "a name is too long");
    intptr_t n = strtol(text, &end, 10);
    if (!*end && integer_of(integer(n)) != n)
        refuse(r, "an integer is too large");
    return *end ? intern(text) : integer(n);
}

static value read_list(struct reader *r, int closer, int depth);

static value read_value(struct reader *r, int depth)
{
    int c = peek(r);
    if (depth > DEEPEST)
        refuse(r, "lists are nested too deeply");
    if (c != '(' && c != '\'')
        return read_atom(r);
    getc(r->in);
    return c == '(' ? read_list(r, ')', depth + 1)
                    : MAKE_STATIC(PAIR, intern("quote"), MAKE_STATIC(PAIR, read_value(r, depth + 1), NIL));
}

static value read_list(struct reader *r, int closer, int depth)
{
    value list = NIL;
    for (value *end = &list; peek(r) != closer; end = &SLOTS(*end)[CDR]) {
        if (peek(r) == EOF)
            refuse(r, "a ) is missing");
        *end = MAKE_STATIC(PAIR, read_value(r, depth), NIL);
    }
    getc(r->in);
    return list;
}

value read_program(FILE *in, const char *path)
{
    return MAKE_STATIC(PAIR, intern("begin"), read_list(&(struct reader){in, path, 1}, EOF, 0));
}

void print(FILE *out, value v, int depth)
{
    if (v & 1) {
        fprintf(out, "%" PRIdPTR, integer_of(v));
    } else if (is(v, SYMBOL)) {
        fputs((char *)SLOTS(v)[NAME], out); /* NOLINT(*NullDereference): is() has excluded NIL */
    } else if (v && (!is(v, PAIR) || depth > DEEPEST)) {
        fputs(is(v, PAIR) ? "..." : is(v, BOX) ? "<mvar>" : is(v, THREAD) ? "<thread>" : "<function>", out);
    } else {
        for (fputc('(', out); is(v, PAIR); v = cdr(v)) {
            print(out, car(v), depth + 1);
            fputs(!cdr(v) ? "" : is(cdr(v), PAIR) ? " " : " . ", out);
        }
        if (v)
            print(out, v, depth + 1);
        fputc(')', out);
    }
}
