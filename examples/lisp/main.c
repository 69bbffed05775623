/* lisp FILE [N]: run a program, collecting after every N allocations of a capability if N is given. */
#include <stdlib.h>
#include <string.h>

#include "lisp.h"

static value program;

/* A deadlock wakes every thread, this one too. The program may yet recover from it. */
static weft_word run_program(weft_word unused)
{
    (void)unused;
    weft_tid thread;
    value result = NIL;
    int error = heap_reserve();
    if (!error && !(error = weft_spawn_stackless(run_machine, make_machine(program, NIL), NULL, &thread)))
        while ((error = weft_join(thread, &result, WEFT_NEVER)) == WEFT_EDEADLOCK)
            continue;
    if (error) {
        fputs("lisp: uncaught: ", stderr);
        print(stderr, error == WEFT_EKILLED ? result : intern(weft_strerror(error)), 0);
        fputc('\n', stderr);
    }
    return error != 0;
}

int main(int argc, char **argv)
{
    char *end = "";
    if (argc < 2 || argc > 3 || (argc == 3 && !(collect_every = strtoul(argv[2], &end, 10))) || *end) {
        fputs("usage: lisp FILE [ALLOCATIONS_BETWEEN_COLLECTIONS]\n", stderr);
        return 2;
    }
    FILE *in = fopen(argv[1], "r");
    if (!in) {
        fprintf(stderr, "lisp: %s: %s\n", argv[1], strerror(errno));
        return 2;
    }
    define_forms();
    define_primitives();
    program = read_program(in, argv[1]);
    fclose(in);

    weft_runtime *rt;
    weft_word failed = 1;
    int error = weft_create(&(weft_config){.fields = &nursery_field, .field_count = 1}, &rt);
    if (!error) {
        heap_open(rt);
        error = weft_run(rt, run_program, 0, &failed);
        int last_error = weft_destroy(rt);
        error = error ? error : last_error;
        heap_close();
    }
    if (error)
        fprintf(stderr, "lisp: %s. %s\n", weft_strerror(error), weft_error_detail());
    return error || failed;
}
