/* Waiting for a signal. A signal may reach any OS thread of the process, weft's or not, so only a handler is
 * sure to get it. The handler counts it and rings a bell, which the poller of each runtime that waits hears.
 *
 * Note [Who holds a signal]
 * ~~~~~~~~~~~~~~~~~~~~~~~~~
 * A runtime holds a signal from the moment that one of its threads makes a clause for it, or waits for one,
 * until the runtime is destroyed. When the last holder goes, the signal gets its earlier action back.
 * A clause that is made outside any runtime installs the handler too, which then awaits its first holder.
 * Invariant: the bell is open while any handler is installed, and while any runtime listens for it. */
#include <signal.h>
#include <sys/eventfd.h>
#include <weft/io.h>

#include "io/poller.h"
#include "os/descriptor.h"
#include "os/fork.h"
#include "os/memory.h"

/* Sequentially consistent, and the bell is rung after each rise: a waiter sees the count, or hears the bell. */
static _Atomic weft_word untaken[NSIG];

/* An eventfd that nobody reads. Each write is a new edge for every epoll, so no runtime silences it for another. */
static _Atomic int bell = -1;

/* How many handlers are ringing now. Sequentially consistent, as `bell` is: either a handler finds that the bell
 * has gone, or close_bell_if_unused() waits for that handler. So none writes to the number's next file. */
static _Atomic unsigned ringers;

/* The lock guards the rest, and each ear's `holds`. */
static pthread_mutex_t adopting = PTHREAD_MUTEX_INITIALIZER;
static unsigned bell_users; /* the ears and the adopted signals */
static struct adoption {
    bool is_adopted;
    bool was_ignored; /* before that; otherwise it had its default action */
    unsigned holders;
} adoptions[NSIG];

/* A runtime's ear for the bell. */
struct ear {
    struct attachment attachment;
    struct subscriber subscriber;
    struct poller *poller;
    bool holds[NSIG];
};

static void add_untaken(int number, weft_word count)
{
    int error_number = errno;
    atomic_fetch_add(&untaken[number], count);
    atomic_fetch_add(&ringers, 1);
    eventfd_write(bell, 1);
    atomic_fetch_sub(&ringers, 1);
    errno = error_number;
}

static void count_signal(int number)
{
    add_untaken(number, 1);
}

/* The functions from here to adopt() are called with the lock held. */

static int open_bell(void)
{
    if (bell < 0)
        bell = keep_off_stdio(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    return bell < 0 ? WEFT_ERRNO(errno) : 0;
}

static void close_bell_if_unused(void)
{
    if (bell_users || bell < 0)
        return;
    int fd = atomic_exchange(&bell, -1);
    for (unsigned turns = 0; atomic_load(&ringers);)
        weft__back_off(&turns);
    close(fd);
}

static int install_handler(int number)
{
    struct sigaction present, ours = {.sa_handler = count_signal, .sa_flags = SA_RESTART | SA_ONSTACK};
    if (sigaction(number, NULL, &present) != 0)
        return WEFT_EINVAL;
    if (present.sa_handler != SIG_DFL && present.sa_handler != SIG_IGN)
        return present.sa_handler == count_signal ? 0 : WEFT_EBUSY;
    int error = open_bell();
    if (error || sigaction(number, &ours, NULL) != 0)
        return error ? error : WEFT_EINVAL;
    struct adoption *adoption = &adoptions[number];
    bell_users += !adoption->is_adopted;
    adoption->is_adopted = true;
    adoption->was_ignored = present.sa_handler == SIG_IGN;
    return 0;
}

/* If the program has installed a handler of its own meanwhile, that stays. */
static void give_back(int number)
{
    struct sigaction present;
    if (sigaction(number, NULL, &present) == 0 && present.sa_handler == count_signal)
        signal(number, adoptions[number].was_ignored ? SIG_IGN : SIG_DFL);
    bell_users -= adoptions[number].is_adopted;
    adoptions[number] = (struct adoption){0};
    atomic_store(&untaken[number], 0);
}

/* Install the handler. Unless `ear` is NULL, its runtime holds the signal from now on. */
static int adopt(int number, struct ear *ear)
{
    if (number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE)
        return WEFT_EINVAL; /* a handler that returned from a fault would only meet it again */
    pthread_mutex_lock(&adopting);
    int error = install_handler(number);
    if (!error && ear && !ear->holds[number]) {
        ear->holds[number] = true;
        adoptions[number].holders++;
    }
    close_bell_if_unused();
    ASSERT(error || (bell >= 0 && bell_users > 0)); /* see Note [Who holds a signal] */
    pthread_mutex_unlock(&adopting);
    return error;
}

/* The child of a fork has no thread that waits, so its signals must act as they did before. It gives up the bell
 * while the number is still weft's: a daemon goes on to close all descriptors, and to open others. */
IN_FORKED_CHILD(restore_signals)
{
    pthread_mutex_init(&adopting, NULL);
    if (bell < 0)
        return;
    for (int number = 1; number < NSIG; number++)
        give_back(number);
    bell_users = 0;
    poke(&ringers, 0);
    close_bell_if_unused();
}

/* The count is taken first, as another runtime may be after it too, and given back if the wait is over. */
static void hear_bell(weft_cap *cap, struct subscriber *subscriber, uint32_t events)
{
    (void)events;
    weft_gate *gate = &CONTAINER_OF(subscriber, struct ear, subscriber)->poller->gate;
    gate_lock(cap, gate);
    FOR_EACH_WAITER (waiter, gate, SIGNAL_WAITERS) {
        int number = (int)waiter->word;
        bool waits = peek(&waiter_thread(waiter)->claim) & CLAIM_WAITING;
        weft_word count = waits ? atomic_exchange(&untaken[number], 0) : 0;
        if (count && gate_claim_this(cap, gate, waiter))
            waiter_wake(cap, waiter, 0, count);
        else if (count)
            add_untaken(number, count);
    }
    gate_unlock(cap, gate);
}

static void destroy_ear(weft_runtime *rt, struct attachment *attachment)
{
    struct ear *ear = (struct ear *)attachment;
    pthread_mutex_lock(&adopting);
    for (int number = 1; number < NSIG; number++)
        if (ear->holds[number] && --adoptions[number].holders == 0)
            give_back(number);
    bell_users--;
    close_bell_if_unused();
    pthread_mutex_unlock(&adopting);
    release(&rt->allocator, ear, sizeof *ear);
}

static int create_ear(weft_runtime *rt, struct attachment **out)
{
    struct ear *ear = weft__allocate_zeroed(&rt->allocator, sizeof *ear);
    if (!ear)
        return WEFT_ENOMEM;
    ear->subscriber.notify = hear_bell;
    ear->poller = poller_of(rt);
    annotate_release(ear->poller);
    pthread_mutex_lock(&adopting);
    bell_users++;
    int error = open_bell();
    pthread_mutex_unlock(&adopting);
    if (!error)
        error = weft__poller_control(ear->poller, EPOLL_CTL_ADD, bell, EPOLLIN | EPOLLET, &ear->subscriber);
    if (error)
        destroy_ear(rt, &ear->attachment);
    else
        *out = &ear->attachment;
    return error;
}

static int locate(weft_cap *cap, void *number, void **object)
{
    static const struct attachment_kind ear_kind = {.create = create_ear, .destroy = destroy_ear};
    struct poller *poller;
    struct attachment *ear;
    int error = weft__poller(cap->rt, &poller);
    if (error || (error = weft__attachment(cap->rt, &ear_kind, &ear)))
        return error;
    *object = &poller->gate;
    return adopt((int)(intptr_t)number, (struct ear *)ear);
}

static int attempt_signal(weft_cap *cap, void *gate, weft_word *word)
{
    (void)cap;
    weft_word count = atomic_exchange(&untaken[*word], 0);
    if (count) {
        *word = count;
        return 0;
    }
    int failure = peek(&CONTAINER_OF(gate, struct poller, gate)->failure);
    return failure ? failure : WEFT_MUST_WAIT;
}

/* A failure to adopt the signal is met again, and reported, by whoever waits. */
weft_clause weft_on_os_signal(int number, weft_word *count)
{
    static const weft_clause_kind kind = {
        .attempt = attempt_signal, .locate = locate, .reasons = WEFT_WHY_OS_SIGNAL, .queue = SIGNAL_WAITERS};
    void *key = (void *)(intptr_t)number, *gate;
    if (current_cap()->rt)
        locate(current_cap(), key, &gate);
    else
        adopt(number, NULL);
    return (weft_clause){.kind = &kind, .object = key, .word = number, .out = count};
}
