/* Which of a subject's trials explain it, and whether that is sure. A wrong mapping deletes data,
 * so anything that a session, a lock, a queue or a counter would show is a doubt. No I/O. */
#pragma once

#include "cachetail/ops/trial.h"

typedef struct {
    GPtrArray *trials; /* borrowed; several if the values join tables, and none if nothing fits */
    char *doubt;       /* NULL if it is sure. It is safe to print, as are the texts below. */
    bool holds_more;   /* the values have texts that those rows lack */
} Verdict;

/* `trials` have been weighed, and are all of one subject. */
Verdict verdict_reach(const GPtrArray *trials);
void verdict_clear(Verdict *verdict);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Verdict, verdict_clear)

/* The evidence, in a line that shows no key and no value. The caller frees it. */
char *verdict_describe(const Trial *trial);
