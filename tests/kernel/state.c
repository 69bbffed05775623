/* This build's representation of thread state, against a model that stores everything plainly. */
#include "state/state.h"

#include "kernel/support.h"

struct model {
    enum what_next next;
    weft_masking masking;
    weft_reasons reasons;
    bool pinned, queued, raised;
};

#define FLAG(flag, name, bit, stop, status, interruptible) | WEFT_WHY_##flag
static const weft_reasons all_reasons = (UINT32_MAX << WEFT_BUILTIN_REASONS) WEFT_REASONS(FLAG);

/* One reason half of the time, as those are stored differently; otherwise up to four. */
static weft_reasons random_reasons(uint64_t *seed)
{
    weft_reasons set = 0;
    int count = next_random(seed) % 2 ? 1 : 2 + (int)(next_random(seed) % 3);
    while (__builtin_popcount(set) < count)
        set |= all_reasons & 1U << next_random(seed) % 32;
    return set;
}

/* A masked thread is hit only if everything that it waits for is interruptible. */
static bool is_interruptible(const struct model *m)
{
    if (m->masking == WEFT_UNINTERRUPTIBLE || m->raised)
        return false;
    return m->masking == WEFT_UNMASKED || !(m->reasons & (WEFT_WHY_THUNK | WEFT_WHY_FOREIGN));
}

static void compare(const struct state *s, const struct model *m, weft_reasons any)
{
    REQUIRE_EQ(state_next(s), m->next);
    REQUIRE_EQ(state_masking(s), m->masking);
    REQUIRE_EQ(state_is_pinned(s), m->pinned);
    REQUIRE_EQ(state_has_throws(s, THROWS_QUEUED), m->queued);
    REQUIRE_EQ(state_has_throws(s, THROWS_RAISED), m->raised);
    REQUIRE_EQ(state_reasons(s), m->reasons);
    REQUIRE_EQ(state_is_blocked(s), m->reasons != 0);
    REQUIRE_EQ(state_waits_for(s, state_filter_of(any)), (m->reasons & any) != 0);
    REQUIRE_EQ(state_waits_for(s, state_filter_of(WEFT_WHY_READ | WEFT_WHY_DELAY)),
               (m->reasons & (WEFT_WHY_READ | WEFT_WHY_DELAY)) != 0);
    REQUIRE_EQ(state_has_ended(s), m->next == NEXT_FINISHED || m->next == NEXT_KILLED);
    REQUIRE_EQ(state_status(s), m->next == NEXT_FINISHED ? 16
                                : m->next == NEXT_KILLED ? 17
                                                         : weft_reasons_status(m->reasons));
    if (m->reasons)
        REQUIRE_EQ(state_is_interruptible(s), is_interruptible(m));
    else
        REQUIRE_EQ(state_must_raise(s), m->masking == WEFT_UNMASKED && (m->queued || m->raised));
    if (!state_has_ended(s))
        REQUIRE_EQ(state_stop_code(s), weft_reasons_stop_code(m->reasons));
}

static void change(struct state *s, struct model *m, uint64_t *seed)
{
    uint64_t choice = next_random(seed) >> 8;
    switch (next_random(seed) % 8) {
    case 0:
        if (!m->reasons)
            state_set_next(s, m->next = choice % (NEXT_KILLED + 1));
        break;
    case 1:
        state_set_masking(s, m->masking = choice % 3);
        break;
    case 2:
        state_set_pinned(s, m->pinned = choice % 2);
        break;
    case 3:
        state_set_throws(s, THROWS_QUEUED, m->queued = choice % 2);
        break;
    case 4:
        state_set_throws(s, THROWS_RAISED, m->raised = choice % 2);
        break;
    default:
        if (m->reasons) {
            state_unblock(s);
            m->reasons = 0;
        } else if (!state_has_ended(s)) {
            state_block(s, m->reasons = random_reasons(seed));
        }
    }
}

HOST_TEST(every_question_is_answered_as_the_model_answers_it)
{
    for (uint64_t life = 0; life < test_scaled(2000); life++) {
        uint64_t seed = life;
        struct model m = {.next = life % 2 ? NEXT_START : NEXT_STEP, .masking = life % 3};
        struct state s;
        memset(&s, 0xff, sizeof s); /* records are reused */
        state_init(&s, m.next, m.masking);
        for (int step = 0; step < 100; step++) {
            struct state snapshot = state_snapshot(&s);
            compare(step % 2 ? &s : &snapshot, &m, random_reasons(&seed));
            change(&s, &m, &seed);
        }
    }
    ck_assert_str_eq(weft_representation(), STATE_NAME);
}
