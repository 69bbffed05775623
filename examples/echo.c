/* An echo server with a thread for each connection. Usage: echo [PORT]
 * It listens on 127.0.0.1, prints the port, and ends in good order on SIGINT or SIGTERM. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <weft/weft.h>

#define IDLE_LIMIT (60 * WEFT_SECOND)

static weft_port *stop_requests;

static void request_stop(int number)
{
    (void)number;
    weft_port_wake(stop_requests); /* NOLINT(bugprone-signal-handler,cert-sig30-c): it is signal-safe */
}

static bool write_all(int fd, const char *bytes, ssize_t size)
{
    for (ssize_t count; size > 0; bytes += count, size -= count)
        if ((count = weft_write(fd, bytes, size, weft_after(IDLE_LIMIT))) < 0)
            return false;
    return true;
}

/* A hang-up, an idle client and the runtime's shutdown all end the loop in the same way. */
static weft_word serve(weft_word connection)
{
    int fd = (int)connection;
    char bytes[2048];
    ssize_t count;
    while ((count = weft_read(fd, bytes, sizeof bytes, weft_after(IDLE_LIMIT))) > 0 &&
           write_all(fd, bytes, count))
        continue;
    return weft_close(fd);
}

static int admit(int listener)
{
    int fd = weft_accept(listener, NULL, NULL, WEFT_NEVER);
    int error = fd < 0 ? fd : weft_spawn(serve, fd, &(weft_spawn_opts){.label = "connection"}, NULL);
    if (fd >= 0 && error)
        weft_close(fd);
    return error;
}

/* When descriptors or memory run out, new clients wait in the backlog until others have left. */
static weft_word admit_all(weft_word listener)
{
    for (;;) {
        int error = admit((int)listener);
        if (error && weft_sleep(100 * WEFT_MS) == WEFT_ESHUTDOWN)
            return weft_close((int)listener);
        if (error)
            fprintf(stderr, "echo: %s\n", weft_strerror(error));
    }
}

static weft_word run_until_stopped(weft_word listener)
{
    int error = weft_spawn(admit_all, listener, &(weft_spawn_opts){.label = "listener"}, NULL);
    return error ? error : weft_port_wait(stop_requests, NULL, WEFT_NEVER);
}

static int listen_on(uint16_t port)
{
    struct sockaddr_in address = {AF_INET, htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *generic = (struct sockaddr *)&address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(fd, generic, sizeof address) || listen(fd, SOMAXCONN) ||
        getsockname(fd, generic, &(socklen_t){sizeof address}))
        return WEFT_ERRNO(errno);
    printf("listening on 127.0.0.1:%d\n", ntohs(address.sin_port));
    fflush(stdout);
    return fd;
}

static int check(int result)
{
    if (result < 0) {
        fprintf(stderr, "echo: %s\n", weft_strerror(result));
        exit(EXIT_FAILURE);
    }
    return result;
}

int main(int argc, char **argv)
{
    char *rest = "";
    unsigned long port = argc > 1 ? strtoul(argv[1], &rest, 10) : 0;
    if (argc > 2 || *rest || port > UINT16_MAX) {
        fprintf(stderr, "usage: echo [PORT], where PORT is 0 to 65535\n");
        return 2;
    }
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    weft_runtime *rt;
    weft_word status;
    check(weft_create(NULL, &rt));
    check(weft_port_create(rt, &stop_requests));
    signal(SIGINT, request_stop);
    signal(SIGTERM, request_stop);
    check(weft_run(rt, run_until_stopped, check(listen_on(port)), &status));
    check((int)status);
    check(weft_destroy(rt));
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    weft_port_destroy(stop_requests);
    return 0;
}
