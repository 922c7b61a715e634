/* A family whose table is looked for: some of its keys with their values, and the parts of those
 * keys that a column may hold. No I/O. */
#pragma once

#include "cachetail/ops/family.h"
#include "cachetail/ops/value_text.h"

#define MOST_SPECIMENS 24

typedef struct {
    Bytes key;
    size_t cuts[MOST_ATOMS + 1];
    ValueText value; /* for a tag set, those of some members */
} Specimen;

/* Some atoms in a row. Parts overlap: "sku:AB-17" has "17" and "AB-17". */
typedef struct {
    unsigned from;
    unsigned to;
    /* For each specimen, what the column holds, and that folded. Under a digest each is NULL until
     * it is found. */
    GString *texts[MOST_SPECIMENS];
    GString *folded[MOST_SPECIMENS];
    size_t distinct; /* how many different ones the keys have */
    KeySet digests;  /* of all the family's keys, if it is read as a digest */
} KeyPart;

typedef struct {
    const Family *family;
    const KeySet *keys; /* that its members are numbers in */
    Specimen specimens[MOST_SPECIMENS];
    size_t count;
    GPtrArray *parts;       /* of KeyPart */
    GString *words;         /* the shape's fixed text */
    GString *member_prefix; /* NULL unless its keys are tag sets */
} Subject;

/* Borrows both. */
Subject *subject_new(const Family *family, const KeySet *keys);
void subject_free(Subject *subject);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Subject, subject_free)

/* Borrows the key, and takes the value. One that does not fit, or is one too many, is dropped. */
void subject_add(Subject *subject, Bytes key, ValueText value);

/* Once it has its specimens. It also undoes the digests of small numbers, and of texts that the
 * values hold. */
void subject_find_parts(Subject *subject);

/* What the key of specimen number `specimen` has in the part's place. */
Bytes part_text(const Subject *subject, const KeyPart *part, size_t specimen);

/* Whether one of the family's keys has a digest of `cell` there. A specimen's text is then set. */
bool part_try_digest(const Subject *subject, KeyPart *part, Bytes cell);

/* Makes the spellings of one value alike: in either case, with a UUID's dashes or none, and as
 * bytes or in hex. Replaces the contents of `out`. */
void part_fold(Bytes text, GString *out);

/* ---- The ways in which a placeholder may spell its column, from the plainest ---- */

size_t spelling_count(void);

/* Replaces the contents of `out`. */
void spelling_apply(size_t spelling, Bytes cell, GString *out);

/* The caller frees it. */
char *spelling_placeholder(size_t spelling, const char *column);
