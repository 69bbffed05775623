/* Waiting for a child process to end. From the first wait for a child until it ends, a pidfd for it is in the
 * epoll, so SIGCHLD stays the program's. A child is reaped only once a wait has been claimed to take its status. */
#include <sys/syscall.h>
#include <sys/wait.h>
#include <weft/io.h>

#include "io/poller.h"
#include "os/descriptor.h"
#include "os/memory.h"

/* The children that a runtime listens for. The lock of the poller's gate guards the list. */
struct family {
    struct attachment attachment;
    struct poller *poller;
    weft_link *children;
};

/* It is registered for one event, and whoever delivers that frees it. */
struct child {
    weft_link link;
    struct subscriber subscriber;
    struct family *family;
    pid_t pid;
    int pidfd;
};

static void free_child(weft_runtime *rt, struct child *child)
{
    ring_remove(&child->family->children, &child->link);
    if (child->pidfd >= 0)
        close(child->pidfd);
    release(&rt->allocator, child, sizeof *child);
}

static bool is_running(pid_t pid)
{
    siginfo_t info = {0};
    return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && !info.si_pid;
}

/* The child must have ended, or have been reaped already. */
static int reap(pid_t pid, weft_word *wait_status)
{
    int status = 0;
    pid_t reaped = waitpid(pid, &status, WNOHANG);
    *wait_status = status;
    return reaped == pid ? 0 : WEFT_ERRNO(ECHILD);
}

static int listen_for_exit(weft_runtime *rt, struct family *family, pid_t pid);

/* If the program has reaped the child itself, the pid may by now be that of another, which is still running. */
static void hear_of_exit(weft_cap *cap, struct subscriber *subscriber, uint32_t events)
{
    (void)events;
    struct child *child = CONTAINER_OF(subscriber, struct child, subscriber);
    struct family *family = child->family;
    weft_gate *gate = &family->poller->gate;
    pid_t pid = child->pid;
    gate_lock(cap, gate);
    free_child(cap->rt, child);
    FOR_EACH_WAITER (waiter, gate, CHILD_WAITERS) {
        if ((pid_t)waiter->word != pid)
            continue;
        int status = is_running(pid) ? listen_for_exit(cap->rt, family, pid) : 0;
        if (status != WEFT_MUST_WAIT && gate_claim_this(cap, gate, waiter)) {
            weft_word wait_status = 0;
            status = status ? status : reap(pid, &wait_status);
            waiter_wake(cap, waiter, status, wait_status);
        }
    }
    gate_unlock(cap, gate);
}

/* See to it that the child has a pidfd in the epoll. Returns: WEFT_MUST_WAIT, or a failure. */
static int listen_for_exit(weft_runtime *rt, struct family *family, pid_t pid)
{
    FOR_EACH_IN_RING (const struct child, known, family->children)
        if (known->pid == pid)
            return peek(&family->poller->failure) ? peek(&family->poller->failure) : WEFT_MUST_WAIT;
    struct child *child = allocate(&rt->allocator, sizeof *child, _Alignof(struct child));
    if (!child)
        return WEFT_ENOMEM;
    *child = (struct child){.subscriber = {hear_of_exit}, .family = family, .pid = pid};
    ring_add(&family->children, &child->link, false);
    child->pidfd = keep_off_stdio((int)syscall(SYS_pidfd_open, pid, 0));
    annotate_release(family->poller);
    int error = child->pidfd < 0 ? WEFT_ERRNO(errno)
                                 : weft__poller_control(family->poller, EPOLL_CTL_ADD, child->pidfd,
                                                        EPOLLIN | EPOLLONESHOT, &child->subscriber);
    if (error)
        free_child(rt, child);
    return error ? error : WEFT_MUST_WAIT;
}

static void destroy_family(weft_runtime *rt, struct attachment *attachment)
{
    struct family *family = (struct family *)attachment;
    while (family->children)
        free_child(rt, (struct child *)family->children);
    release(&rt->allocator, family, sizeof *family);
}

static int create_family(weft_runtime *rt, struct attachment **out)
{
    struct family *family = weft__allocate_zeroed(&rt->allocator, sizeof *family);
    if (!family)
        return WEFT_ENOMEM;
    family->poller = poller_of(rt);
    *out = &family->attachment;
    return 0;
}

static const struct attachment_kind family_kind = {.create = create_family, .destroy = destroy_family};

static int locate(weft_cap *cap, void *pid, void **object)
{
    struct poller *poller;
    struct attachment *family;
    int error = (intptr_t)pid > 0 ? weft__poller(cap->rt, &poller) : WEFT_EINVAL;
    if (error)
        return error;
    *object = &poller->gate;
    return weft__attachment(cap->rt, &family_kind, &family);
}

static int attempt_exit(weft_cap *cap, void *gate, weft_word *word)
{
    (void)gate;
    pid_t pid = (pid_t)*word;
    struct family *family = (struct family *)weft__attachment_if_any(cap->rt, &family_kind);
    return is_running(pid) ? listen_for_exit(cap->rt, family, pid) : reap(pid, word);
}

weft_clause weft_on_child_exit(pid_t pid, weft_word *wait_status)
{
    static const weft_clause_kind kind = {
        .attempt = attempt_exit, .locate = locate, .reasons = WEFT_WHY_CHILD_EXIT, .queue = CHILD_WAITERS};
    return (weft_clause){.kind = &kind, .object = (void *)(intptr_t)pid, .word = pid, .out = wait_status};
}
