/* Dead letters: work that failed, kept in KV_LETTERS until it is done or dropped. */
#pragma once

#include "cachetail/journal/journal.h"
#include "cachetail/journal/letter.h"

/* Both take a letter_set_new(), and are durable on return. A letter replaces the one that there was
 * for the same thing. To remove letters that do not exist is no error. */
bool letters_put(Journal *journal, GTree *letters, GError **error);
bool letters_remove(Journal *journal, GTree *letters, GError **error);

/* Says which letters are meant. */
typedef bool (*LetterFilter)(const Letter *letter, void *data);

/* A letter_set_new() of those that are meant, or NULL. `filter` may be NULL for all. */
GTree *letters_read(Journal *journal, LetterFilter filter, void *data, GError **error);

/* Removes letters for good, and changes the drop mark. */
bool letters_drop(Journal *journal, LetterFilter filter, void *data, size_t *count, GError **error);

/* Cheap. A dropped letter must not come back, so a failure in a `replay` record may update a letter
 * but never make one. A worker that remembers letters reads this mark before it puts any, and reads
 * its letters again if the mark has changed. */
bool letters_drop_mark(Journal *journal, uint64_t *mark, GError **error);
