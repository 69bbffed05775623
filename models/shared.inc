/* What the models share. A spin on a flag is written as a guard, so that one that never ends is a deadlock. */
#define LOCK(lock) atomic { !lock -> lock = true }
#define UNLOCK(lock) lock = false

/* os/platform.c: an unpark that comes first is remembered. */
#define UNPARK(parker) parker = true
#define PARK(parker) atomic { parker -> parker = false }
