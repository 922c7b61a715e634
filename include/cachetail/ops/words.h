/* What the stretches of a key are, and what its words mean. No I/O. */
#pragma once

#include "cachetail/base/key_set.h"

typedef enum {
    ATOM_SEPARATOR, /* one byte */
    ATOM_WORD,      /* letters that someone could have typed, perhaps with a number after them */
    ATOM_RANDOM,    /* other letters and digits */
    ATOM_INTEGER,
    ATOM_HEX, /* 16 digits or more */
    ATOM_UUID,
    ATOM_DATE,
    ATOM_ADDRESS, /* IPv4 or IPv6 */
    ATOM_EMAIL,   /* atom_read() gives neither of these two */
    ATOM_TEXT,
} AtomKind;

typedef struct {
    AtomKind kind;
    Bytes text;
} Atom;

/* The atom that `text` starts with. `text` must not be empty. */
Atom atom_read(Bytes text);

/* Whether an ATOM_WORD changes case so often that it may be a piece of a token all the same. */
bool word_is_jumbled(Bytes word);

static inline bool atom_is_variable(AtomKind kind)
{
    return kind >= ATOM_INTEGER;
}

static inline Bytes bytes_after(Bytes text, size_t count)
{
    return count == 0 ? text : bytes_of(text.data + count, text.len - count);
}

/* Takes the next run of letters off `text`, and gives it in lower case and in the singular:
 * "orderItems:7" has "order" and "item". False if there is none. */
bool words_next(Bytes *text, GString *word);

/* All of them, joined. */
void words_join(Bytes text, GString *out);

/* Adds what a key may call the table: its words joined, and those without the first few. */
void words_add_table(KeySet *names, const char *table);

/* Whether some of the text's words in a row are such a name. */
bool words_have_name(Bytes text, const KeySet *names);

typedef struct {
    const char *kind; /* "sessions", "locks", "queues" or "counters"; NULL if no word says so */
    const char *word;
    bool is_certain; /* false for a word that also has a harmless meaning, such as "job" */
} StateWord;

/* The word that most strongly suggests data with no other copy. `harmless`, unless NULL, has
 * words that do not count. */
StateWord words_find_state(Bytes text, const KeySet *harmless);
