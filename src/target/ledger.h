/* One partition's dead letters: makes them, and clears them. Changes are stored by
 * ledger_flush(); until then what they came from must stay. */
#pragma once

#include "cachetail/journal/letters.h"
#include "key_bits.h"

typedef struct Ledger Ledger;

/* Something that could not be done for a record. */
typedef struct {
    LetterKind kind;
    char *error;
    unsigned attempts;
    int64_t first_failed; /* by clock_wall() */
    int64_t offset;       /* only a record from here on can make up for it */
    KeyBits *keys;        /* LETTER_KEY */
    char *node;           /* LETTER_RANGE */
    int64_t from;
    int64_t to;
} Failure;

/* How a record has fared, once every node has answered or been given up on. */
typedef struct {
    const Pb__Record *record; /* or NULL */
    int64_t offset;
    bool is_settle;            /* it is the settle cursor's own pass, not a repeat */
    bool skipped;              /* a node was passed over, and will catch up later */
    const GPtrArray *failures; /* or NULL */
} Filing;

/* Of no use until ledgers_refresh() has read its letters. */
Ledger *ledger_new(Journal *journal, unsigned partition);
void ledger_free(Ledger *ledger);

/* Reads the letters of the ledgers that are new, and of all if someone has dropped any. They share
 * one reading, since on Kafka that takes in every partition's. `ledgers` has one or NULL for each
 * partition, with no changes to flush. */
bool ledgers_refresh(Journal *journal, Ledger *const *ledgers, GError **error);

void ledger_file(Ledger *ledger, const Filing *filing);

/* Adds to the attempts of the letter that there was for the same key, if any. */
void ledger_add_key(Ledger *ledger, Letter letter);

/* May be repeated if it fails. */
bool ledger_flush(Ledger *ledger, GError **error);
size_t ledger_unflushed(const Ledger *ledger);

/* Of letters that can be replayed. */
size_t ledger_count(const Ledger *ledger);

/* Appends a packed pb.Progress that has only `letters`. */
void ledger_append_counts(const Ledger *ledger, GByteArray *packed);
