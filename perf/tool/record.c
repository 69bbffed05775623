/* `weft record`: run a program with the environment that turns tracing on. */
#include "commands.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNALLED = 128 }; /* as in the shell */

static volatile sig_atomic_t child;

static void forward(int signal)
{
    if (child > 0)
        kill(child, signal);
}

/* The terminal sends its signals to the program too. Unlike SIG_IGN, a handler is not inherited. */
static void survive(int signal)
{
    (void)signal;
}

static void set_environment(const char *path, const options *o)
{
    const char *const settings[][2] = {{"WEFT_EVENTLOG", path},
                                       {"WEFT_COUNTERS", o->counters},
                                       {"WEFT_TRACE", o->classes},
                                       {"WEFT_FLIGHT", o->flight},
                                       {"WEFT_DUMP_SIGNAL", o->signal}};
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        if (settings[i][1])
            g_setenv(settings[i][0], settings[i][1], true);
}

static int run_program(const char *path, char **arguments)
{
    sigaction(SIGINT, &(struct sigaction){.sa_handler = survive, .sa_flags = SA_RESTART}, NULL);
    sigaction(SIGQUIT, &(struct sigaction){.sa_handler = survive, .sa_flags = SA_RESTART}, NULL);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = forward, .sa_flags = SA_RESTART}, NULL);
    pid_t pid = 0;
    int error = posix_spawn(&pid, path, NULL, NULL, arguments, environ);
    if (error) {
        complain("%s: %s", arguments[0], g_strerror(error));
        return EXIT_CANNOT_RUN;
    }
    child = pid;
    int status = 0;
    waitpid(pid, &status, 0);
    child = 0;
    return WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
}

/* Empty the file now, so that an old log is never taken for the new one. Opening a pipe would disturb its reader. */
static bool prepare_output(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
        return true;
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    return fd >= 0 && close(fd) == 0;
}

static bool describe_output(const char *path, const char *program, const options *o)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return true;
    g_autofree char *size = g_format_size((guint64)status.st_size);
    if (status.st_size > 0)
        complain("wrote %s to %s; next: weft report %s", size, path, path);
    else if (o->flight)
        complain("the flight recorder was never dumped");
    else
        complain("%s wrote no log: it created no weft runtime, or names its own eventlog", program);
    return status.st_size > 0 || o->flight;
}

int record_command(char **program, const options *o)
{
    const char *output = o->output ? o->output : DEFAULT_LOG;
    g_autofree char *found = g_find_program_in_path(program[0]);
    if (!found) {
        complain("%s: no such program, or it is not executable", program[0]);
        return EXIT_NOT_FOUND;
    }
    g_autofree char *path = g_canonicalize_filename(output, NULL); /* the program may change directory */
    set_environment(path, o);
    if (!prepare_output(path))
        return complain("cannot write %s: %s", output, g_strerror(errno));
    int status = run_program(found, program);
    return describe_output(output, program[0], o) || status != 0 ? status : EXIT_TROUBLE;
}
