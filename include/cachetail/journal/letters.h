/* Dead letters: work that failed, kept in KV_LETTERS until it is done or dropped. */
#pragma once

#include "cachetail/base/digest.h"
#include "cachetail/journal/journal.h"
#include "cachetail/journal/record.h"

#include <limits.h>

#define EVERY_PARTITION UINT_MAX

typedef enum {
    LETTER_KEY,       /* one for each partition, key and field */
    LETTER_RANGE,     /* one for each partition and node: all that the node missed */
    LETTER_MALFORMED, /* one for each partition and offset: a record that was set aside */
} LetterKind;

/* All its pointers are borrowed. Texts that do not apply may be NULL, and are read back empty. */
typedef struct {
    LetterKind kind;
    unsigned partition;
    int64_t offset; /* of the record with which it last failed */
    const char *error;
    unsigned attempts;
    int64_t first_failed; /* by clock_wall() */
    int64_t last_failed;

    const char *mapping; /* LETTER_KEY */
    Bytes key;
    Bytes field; /* or NO_FIELD */

    const char *node; /* LETTER_RANGE: the node's label, and the offsets from <= offset < to */
    int64_t from;
    int64_t to;
} Letter;

/* The same for two letters of a key, or of a range, only if one would replace the other. */
Digest letter_digest(const Letter *letter);

/* Each replaces the letter that there was for the same thing. Durable on return. */
bool letters_put(Journal *journal, const Letter *letters, size_t count, GError **error);

/* Reads only the members that tell letters apart. Letters that do not exist are no error. */
bool letters_remove(Journal *journal, const Letter *letters, size_t count, GError **error);

/* Visits the letters of a partition, or of EVERY_PARTITION, until `visit` returns false. It may put
 * and remove. On Kafka each call reads the whole table. */
bool letters_each(Journal *journal, unsigned partition,
                  bool (*visit)(const Letter *letter, void *data), void *data, GError **error);

/* Says which letters are meant. */
typedef bool (*LetterFilter)(const Letter *letter, void *data);

/* Appends the letters' keys, and a `redo` for each range, to the letters' own partitions, in
 * records that are marked `replay`. Leaves the letters as they are, and passes over malformed
 * records. Sets *count to how many letters it replayed. */
bool letters_replay(Journal *journal, LetterFilter filter, void *data, size_t *count,
                    GError **error);

/* Removes letters for good, and changes the drop mark. */
bool letters_drop(Journal *journal, LetterFilter filter, void *data, size_t *count, GError **error);

/* Cheap. A dropped letter must not come back, so a failure in a `replay` record may update a letter
 * but never make one. A worker that remembers letters reads this mark before it puts any, and reads
 * its letters again if the mark has changed. */
bool letters_drop_mark(Journal *journal, uint64_t *mark, GError **error);
