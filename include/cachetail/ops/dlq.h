/* What an operator does with dead letters, from any process that has the journal. */
#pragma once

#include "cachetail/journal/letters.h"

typedef struct {
    char *mapping; /* or NULL */
    char *key;     /* a glob, or NULL */
    size_t matched;
} DlqSelection;

/* A LetterFilter whose data is a DlqSelection, which counts what it selects. A range has no
 * one key; a node's range and a malformed record have no mapping either. */
bool dlq_select(const Letter *letter, void *data);

/* Both texts are safe to print. `mapping` is NULL for letters that have none. */
typedef void (*DlqGroupVisitor)(const char *mapping, const char *error, size_t count, void *data);

/* Counts the letters by mapping and error, and visits the groups in that order. */
void dlq_summarize(GTree *letters, DlqGroupVisitor visit, void *data);

typedef struct {
    size_t replayed;
    size_t failed;
    size_t pending; /* with no outcome in time */
    size_t malformed;
    char *error; /* of one that failed; the caller frees it */
} DlqOutcome;

/* Replays the letters, and then waits for up to `timeout` until each has an outcome. */
bool dlq_replay(Journal *journal, DlqSelection *selection, int64_t timeout, DlqOutcome *outcome,
                GError **error);
