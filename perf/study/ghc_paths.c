/* Models of the places where GHC's threaded runtime tests a thread's state, named after its functions.
 * They keep the tests and drop the work. Where GHC has a `switch`, flags get a chain of masks, the
 * likeliest first. */
#include "ghc_tso.h"
#include "path.h"

static void encode(void *record, struct sample sample)
{
    static const uint8_t nexts[] = {[NEXT_RESUME] = ThreadRunGHC,
                                    [NEXT_START] = ThreadRunGHC,
                                    [NEXT_STEP] = ThreadInterpret,
                                    [NEXT_FINISHED] = ThreadComplete,
                                    [NEXT_KILLED] = ThreadKilled};
    static const uint8_t masks[] = {
        [WEFT_MASKED] = TSO_BLOCKEX | TSO_INTERRUPTIBLE, [WEFT_UNINTERRUPTIBLE] = TSO_BLOCKEX};
    *(struct tso *)record =
        tso_make(nexts[sample.next], WHY(weft_reasons_status(sample.reasons)),
                 masks[sample.masking] | (sample.pinned ? TSO_LOCKED : 0), sample.throws & THROWS_QUEUED);
}

#define GHC_PATH(name, site) DEFINE_PATH(name, "ghc", site, struct tso, encode)
#define BLOCKED_ON_MVAR BlockedOnMVar, BlockedOnMVarRead, BlockedOnIOCompletion
#define BLOCKED_ON_IO BlockedOnRead, BlockedOnWrite, BlockedOnDelay

GHC_PATH(schedule_before_run, wake)
{
    if (tso_next(t) == ThreadRunGHC)
        return ARM(1);
    return tso_has_ended(t) ? ARM(2) : ARM(3);
}

/* Whether it blocked is the run's return code in GHC, which no encoding changes. */
GHC_PATH(schedule_after_run, after_run)
{
    uint64_t logged = WHY_IN(t, BlockedOnBlackHole) ? ARM(100) : ARM(200) + tso_why_number(t);
    return logged + (tso_flags(t) & TSO_ALLOC_LIMIT ? ARM(1) : ARM(2));
}

GHC_PATH(threadPaused, after_run)
{
    return tso_next(t) == ThreadKilled ? ARM(1) : ARM(2);
}

GHC_PATH(maybePerformBlockedException, after_run)
{
    if (likely(!tso_has_ended_or_is_thrown_at(t)))
        return ARM(1);
    if (tso_has_ended(t))
        return tso_is_thrown_at(t) ? ARM(2) : ARM(3);
    if (!(tso_flags(t) & TSO_BLOCKEX))
        return ARM(4);
    if (tso_flags(t) & TSO_INTERRUPTIBLE &&
        WHY_IN(t, BlockedOnMVar, BlockedOnMVarRead, BlockedOnSTM, BlockedOnMsgThrowTo, BLOCKED_ON_IO))
        return ARM(5);
    return ARM(6);
}

/* Not in GHC: a `by_shift` path keeps the numbers, but tests them as flags are tested. */
GHC_PATH(tryWakeupThread_by_shift, wake)
{
    return WHY_IN_MASK(t, BLOCKED_ON_MVAR)                       ? ARM(1)
           : WHY_IN_MASK(t, BlockedOnBlackHole, ThreadMigrating) ? ARM(2)
           : WHY_IN(t, BlockedOnSTM)                             ? ARM(3)
           : WHY_IN(t, BlockedOnMsgThrowTo)                      ? ARM(4)
                                                                 : ARM(5);
}

GHC_PATH(tryWakeupThread, wake)
{
#if TSO_WHY_IS_FLAGS
    return tryWakeupThread_by_shift(t, turn);
#else
    switch (tso_why(t)) {
    case BlockedOnMVar:
    case BlockedOnMVarRead:
    case BlockedOnIOCompletion:
        return ARM(1);
    case BlockedOnBlackHole:
    case ThreadMigrating:
        return ARM(2);
    case BlockedOnSTM:
        return ARM(3);
    case BlockedOnMsgThrowTo:
        return ARM(4);
    default:
        return ARM(5);
    }
#endif
}

GHC_PATH(putMVar, wake)
{
    return WHY_IN(t, BlockedOnMVarRead) ? ARM(1) : ARM(2);
}

GHC_PATH(messageBlackHole, scan)
{
    return WHY_IN(t, NotBlocked) ? ARM(1) : ARM(2);
}

/* trace_tso, in the non-moving collector, is the same but for one member. */
GHC_PATH(scavengeTSO, scan)
{
    return WHY_IN(t, NotBlocked, BLOCKED_ON_MVAR, BlockedOnBlackHole, BlockedOnMsgThrowTo) ? ARM(1) : ARM(2);
}

GHC_PATH(scavengeTSO_by_shift, scan)
{
    return WHY_IN_MASK(t, NotBlocked, BLOCKED_ON_MVAR, BlockedOnBlackHole, BlockedOnMsgThrowTo) ? ARM(1)
                                                                                                : ARM(2);
}

GHC_PATH(traverseWeakPtrList, scan)
{
    return tso_has_ended(t) ? ARM(1) : ARM(2);
}

#define UNLESS_UNINTERRUPTIBLE(t, arm) \
    ((tso_flags(t) & (TSO_BLOCKEX | TSO_INTERRUPTIBLE)) == TSO_BLOCKEX ? ARM(10 + (arm)) : ARM(arm))

GHC_PATH(throwToMsg, throw)
{
    if (tso_has_ended(t))
        return ARM(20);
#if TSO_WHY_IS_FLAGS
    return WHY_IN(t, BLOCKED_ON_MVAR)       ? UNLESS_UNINTERRUPTIBLE(t, 1)
           : WHY_IN(t, NotBlocked)          ? ARM(2)
           : WHY_IN(t, BLOCKED_ON_IO)       ? UNLESS_UNINTERRUPTIBLE(t, 3)
           : WHY_IN(t, BlockedOnSTM)        ? UNLESS_UNINTERRUPTIBLE(t, 4)
           : WHY_IN(t, BlockedOnMsgThrowTo) ? UNLESS_UNINTERRUPTIBLE(t, 5)
           : WHY_IN(t, BlockedOnBlackHole)  ? ARM(6)
           : WHY_IN(t, BlockedOnCCall)      ? ARM(7)
           : WHY_IN(t, ThreadMigrating)     ? ARM(8)
                                            : UNLESS_UNINTERRUPTIBLE(t, 9);
#else
    switch ((enum why_blocked)tso_why(t)) {
    case BlockedOnMVar:
    case BlockedOnMVarRead:
    case BlockedOnIOCompletion:
        return UNLESS_UNINTERRUPTIBLE(t, 1);
    case NotBlocked:
        return ARM(2);
    case BlockedOnRead:
    case BlockedOnWrite:
    case BlockedOnDelay:
        return UNLESS_UNINTERRUPTIBLE(t, 3);
    case BlockedOnSTM:
        return UNLESS_UNINTERRUPTIBLE(t, 4);
    case BlockedOnMsgThrowTo:
        return UNLESS_UNINTERRUPTIBLE(t, 5);
    case BlockedOnBlackHole:
        return ARM(6);
    case BlockedOnCCall:
        return ARM(7);
    case ThreadMigrating:
        return ARM(8);
    default:
        return UNLESS_UNINTERRUPTIBLE(t, 9);
    }
#endif
}

GHC_PATH(removeFromQueues, throw)
{
#if TSO_WHY_IS_FLAGS
    return WHY_IN(t, BLOCKED_ON_MVAR)                    ? ARM(1)
           : WHY_IN(t, NotBlocked, ThreadMigrating)      ? ARM(2)
           : WHY_IN(t, BlockedOnBlackHole, BlockedOnSTM) ? ARM(3)
           : WHY_IN(t, BlockedOnMsgThrowTo)              ? ARM(4)
                                                         : ARM(5);
#else
    switch (tso_why(t)) {
    case BlockedOnMVar:
    case BlockedOnMVarRead:
    case BlockedOnIOCompletion:
        return ARM(1);
    case NotBlocked:
    case ThreadMigrating:
        return ARM(2);
    case BlockedOnBlackHole:
    case BlockedOnSTM:
        return ARM(3);
    case BlockedOnMsgThrowTo:
        return ARM(4);
    default:
        return ARM(5);
    }
#endif
}

GHC_PATH(resurrectThreads, scan)
{
#if TSO_WHY_IS_FLAGS
    return WHY_IN(t, BlockedOnMVar, BlockedOnMVarRead)                         ? ARM(1)
           : WHY_IN(t, NotBlocked, BlockedOnMsgThrowTo, BlockedOnIOCompletion) ? ARM(2)
           : WHY_IN(t, BlockedOnBlackHole)                                     ? ARM(3)
           : WHY_IN(t, BlockedOnSTM)                                           ? ARM(4)
                                                                               : ARM(5);
#else
    switch (tso_why(t)) {
    case BlockedOnMVar:
    case BlockedOnMVarRead:
        return ARM(1);
    case NotBlocked:
    case BlockedOnMsgThrowTo:
    case BlockedOnIOCompletion:
        return ARM(2);
    case BlockedOnBlackHole:
        return ARM(3);
    case BlockedOnSTM:
        return ARM(4);
    default:
        return ARM(5);
    }
#endif
}

GHC_PATH(deleteThread, scan)
{
    return WHY_IN(t, BlockedOnCCall, BlockedOnCCall_Interruptible) ? ARM(1) : ARM(2);
}

GHC_PATH(threadStatus, scan)
{
    if (tso_has_ended(t))
        return tso_next(t) == ThreadComplete ? ARM(WEFT_STATUS_FINISHED) : ARM(WEFT_STATUS_KILLED);
    return tso_why_number(t);
}
