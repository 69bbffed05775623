/* What a switch preserves, and what an unwinder sees. */
#include <execinfo.h>
#include <fenv.h>

#include "kernel/support.h"

static const int modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};

/* On x86-64 fegetround() asks only the x87 unit, so also see how doubles round. */
static void require_rounding(int mode)
{
    volatile double one = 1, minus_one = -1, tiny = 0x1p-60;
    REQUIRE_EQ(fegetround(), mode);
    REQUIRE_EQ(one + tiny > 1, mode == FE_UPWARD);
    REQUIRE_EQ(minus_one - tiny < -1, mode == FE_DOWNWARD);
    REQUIRE_EQ(one - tiny < 1, mode == FE_DOWNWARD || mode == FE_TOWARDZERO);
}

static void switch_somehow(unsigned turn)
{
    REQUIRE_OK(turn % 3 == 0   ? weft_yield()
               : turn % 3 == 1 ? weft_sleep(1)
                               : weft_migrate(turn % weft_cap_count()));
}

/* It leaves its mode set, for the next thread on the same stack not to inherit. */
static weft_word round_own_way(weft_word mode)
{
    require_rounding(FE_TONEAREST);
    REQUIRE_OK(fesetround((int)mode));
    for (unsigned turn = 0; turn < 12; turn++) {
        switch_somehow(turn);
        require_rounding((int)mode);
    }
    return 0;
}

static weft_word spoil_and_end(weft_word unused)
{
    (void)unused;
    require_rounding(FE_TONEAREST);
    return fesetround(FE_UPWARD);
}

WEFT_TEST(the_rounding_mode_belongs_to_the_thread)
{
    weft_tid threads[16];
    REQUIRE_OK(fesetround(FE_DOWNWARD));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = spawn(i < 8 ? round_own_way : spoil_and_end, (void *)(weft_word)modes[i % 4]);
    for (size_t i = COUNT_OF(threads); i--;)
        join(threads[i]);
    require_rounding(FE_DOWNWARD);
}

static weft_step_next check_default_rounding(weft_step *step)
{
    require_rounding(FE_TONEAREST);
    return weft_step_done(step, 0);
}

static weft_word start_both_kinds(weft_word unused)
{
    (void)unused;
    for (unsigned cap = 0; cap < 2; cap++) {
        weft_tid t;
        REQUIRE_OK(weft_spawn_stackless(check_default_rounding, 0,
                                        &(weft_spawn_opts){.pinned = true, .cap = cap}, &t));
        join(t);
    }
    return round_own_way(FE_UPWARD);
}

HOST_TEST(the_host_and_its_threads_do_not_share_a_rounding_mode)
{
    REQUIRE_OK(fesetround(FE_TOWARDZERO));
    run_once((weft_config){.caps = 2}, start_both_kinds, NULL);
    require_rounding(FE_TOWARDZERO);
}

/* More live values than either architecture has registers that a call must preserve. */
static uint64_t churn(uint64_t seed, bool switches)
{
    uint64_t a = seed, b = a + 1, c = a + 2, d = a + 3, e = a + 4, f = a + 5, g = a + 6, h = a + 7, i = a + 8,
             j = a + 9, k = a + 10;
    double p = (double)seed, q = p + 1, r = p + 2, s = p + 3, t = p + 4, u = p + 5, v = p + 6, w = p + 7,
           x = p + 8;
    for (unsigned turn = 0; turn < 12; turn++) {
        if (switches)
            switch_somehow(turn);
        a += b, b ^= c, c += d, d ^= e, e += f, f ^= g, g += h, h ^= i, i += j, j ^= k, k += a * 31;
        p += q, q += r, r += s, s += t, t += u, u += v, v += w, w += x, x += p;
    }
    return a + b + c + d + e + f + g + h + i + j + k + (uint64_t)(p + q + r + s + t + u + v + w + x);
}

static weft_word churn_and_switch(weft_word seed)
{
    REQUIRE_EQ((uintptr_t)__builtin_frame_address(0) % 16, 0);
    return churn(seed, true);
}

WEFT_TEST(registers_survive_every_kind_of_switch)
{
    weft_tid threads[8];
    for (weft_word i = 0; i < COUNT_OF(threads); i++)
        threads[i] = spawn(churn_and_switch, (void *)(i * 1000));
    for (weft_word i = 0; i < COUNT_OF(threads); i++)
        REQUIRE_EQ(join(threads[i]), churn(i * 1000, false));
}

static weft_word count_frames(weft_word unused)
{
    (void)unused;
    void *frames[64];
    switch_somehow(2);
    int count = backtrace(frames, COUNT_OF(frames));
    bool passes_caller = false;
    for (int i = 0; i < count; i++) {
        REQUIRE(frames[i]);
        passes_caller |= frames[i] == __builtin_return_address(0);
    }
    REQUIRE(passes_caller);
    return count;
}

WEFT_TEST(a_backtrace_ends_cleanly_on_new_and_reused_stacks)
{
    weft_word first = join(spawn(count_frames, NULL));
    ck_assert_uint_le(first, 5);
    for (int i = 0; i < 5; i++)
        REQUIRE_EQ(join(spawn(count_frames, NULL)), first);
}
