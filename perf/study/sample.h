/* One thread state in no representation's terms: what the recorder writes and the benchmarks read. */
#ifndef WEFT_STUDY_SAMPLE_H
#define WEFT_STUDY_SAMPLE_H

#include <stdint.h>

/* inputs.py reads one as a 64-bit word, whose low half is the reasons. */
struct sample {
    uint32_t reasons;
    uint8_t next;    /* enum what_next */
    uint8_t masking; /* weft_masking */
    uint8_t throws;  /* enum throws */
    uint8_t pinned;
};

/* Where in the kernel a state was seen. */
#define SITES(X) X(after_run) X(wake) X(throw) X(safepoint) X(scan)
#define SITE_NUMBER(site) SITE_##site,
enum site { SITES(SITE_NUMBER) SITE_COUNT };

#endif
