#ifndef WEFT_TESTS_TRUST_FAULTS_H
#define WEFT_TESTS_TRUST_FAULTS_H

#include "kernel/support.h"

/* Run `scenario` once for each request that it makes of Linux, with that one refused. */
void refuse_each_in_turn(void (*scenario)(void));

/* False for success. Any failure must be one that a refusal explains. */
bool lacked_resource(long status);

#define INSIST(call) while (lacked_resource(call))

/* Create, run and destroy. */
void live_once(weft_config config, weft_fn root);

#endif
