/* Google Benchmark for C. The shim supplies main(); docs/benchmarks.md shows how to use it. */
#ifndef WEFT_SHIM_BENCH_H
#define WEFT_SHIM_BENCH_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct bench bench;
typedef void bench_fn(bench *b, const void *arg);

/* Define and register a benchmark, whose body sees `b`:
 *     BENCH(name) { set up; while (bench_running(b)) { work } tear down; }
 * The body is called several times, until Google Benchmark has a steady figure. */
#define BENCH(name)                                                \
    static bench_fn name;                                          \
    __attribute__((constructor)) static void register_##name(void) \
    {                                                              \
        bench_register(#name, name, 0);                            \
    }                                                              \
    static void name(bench *b, __attribute__((unused)) const void *arg)

/* Register `fn`, to be called with `arg`. The name is copied. Caller: a constructor, or bench_setup(). */
void bench_register(const char *name, bench_fn *fn, const void *arg);

/* Optional: a program that defines this gets the arguments that are not Google Benchmark's, before
 * anything runs. It returns false, after saying why, to end the program with status 2. */
bool bench_setup(int argc, char **argv);

/* True while another iteration is wanted. Time and counters run from the first call to the last.
 * Each call costs a few nanoseconds, so make an iteration a batch. It may be called from a weft thread. */
bool bench_running(bench *b);

/* How many operations an iteration performs; 1 unless set. Figures are reported per operation. */
void bench_set_ops(bench *b, uint64_t ops);

/* For work that times itself: report `ns` for this iteration in place of the time that it took. */
void bench_set_time(bench *b, double ns);

/* Add a figure to the results as it stands. */
void bench_report(bench *b, const char *name, double value);

/* Mark the benchmark as failed. bench_running() gives false from now on, and the exit status is 1. */
void bench_fail(bench *b, const char *why);

/* Make the compiler compute `value`, and forget what it knows about memory. */
#define bench_keep(value) __asm__ volatile("" : : "r,m"(value) : "memory")

#ifdef __cplusplus
}
#endif
#endif
