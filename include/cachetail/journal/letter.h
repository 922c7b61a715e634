/* A dead letter: work that failed. No I/O; letters.h stores them. */
#pragma once

#include "cachetail/journal/batch.h"

typedef enum {
    LETTER_KEY, /* one for each partition, key and field */
    /* Stands for keys that are too many for a letter each. There is one for each partition and
     * node, for all that the node missed; and one for each partition and mapping, for its keys that
     * Redis refused. */
    LETTER_RANGE,
    LETTER_MALFORMED, /* one for each partition and offset: a record that was set aside */
} LetterKind;

/* Its pointers are borrowed. Texts that do not apply may be NULL; in a copy they are empty. */
typedef struct {
    LetterKind kind;
    unsigned partition;
    int64_t offset; /* only a record from here on can make up for it */
    const char *error;
    unsigned attempts;
    int64_t first_failed; /* by the wall clock */
    int64_t last_failed;

    const char *mapping; /* of a key, or of a mapping's range */
    Bytes key;           /* in a mapping's range, one of those that were refused; no set */
    Bytes field;         /* or NO_FIELD */

    const char *node; /* the label, in a node's range */
    int64_t from;     /* a range is the offsets from <= offset < to */
    int64_t to;
} Letter;

/* In one block with all that it points to, for g_free(). */
Letter *letter_copy(const Letter *letter);

/* A set that owns copies, each stored as its own value. Two letters are the same member if one
 * would replace the other in the journal. */
GTree *letter_set_new(void);
void letter_set_put(GTree *set, const Letter *letter);

/* The records that replay the letters: their keys, and a `redo` for each range, for the letters'
 * own partitions. It passes over malformed records. */
PackedRecords *letters_pack_replay(GTree *letters, int64_t wall);
