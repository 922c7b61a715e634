/* Tries one explanation of a subject: that these parts of its keys are these columns of a table.
 * The evidence is that a key's value holds texts of its own rows, and other keys' values do not. No
 * I/O. */
#pragma once

#include "cachetail/ops/subject.h"
#include "cachetail/ops/table_outline.h"

#define MOST_BINDINGS 6
#define MOST_ROWS_TRIED 200 /* for each specimen */

typedef struct {
    const KeyPart *part;
    unsigned column;
    size_t spelling; /* set by trial_weigh() */
} PartBinding;

typedef struct {
    const Subject *subject;
    const TableOutline *table;
    size_t shards; /* tables like it, which differ in their numbers, whose rows it has; or 0 */
    /* With none, the values are taken for lists of the table's rows. */
    PartBinding bindings[MOST_BINDINGS];
    size_t binding_count;
    GPtrArray *rows[MOST_SPECIMENS];

    /* Set by trial_weigh(). */
    bool names_agree;
    size_t found;                /* specimens that have rows */
    size_t matched;              /* those whose values hold something of theirs */
    size_t rows_held;            /* the most that one value holds something of */
    uint64_t telling;            /* a bit for each column that values hold */
    bool is_pointer;             /* the values are just the rows' primary keys */
    size_t bytes;                /* of the values that are the rows', in all */
    bool *marks[MOST_SPECIMENS]; /* for each byte of a value, whether it is one of those */

    GPtrArray *words; /* private */
} Trial;

/* Borrows both. */
Trial *trial_new(const Subject *subject, const TableOutline *table);
void trial_free(Trial *trial);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Trial, trial_free)

void trial_bind(Trial *trial, const KeyPart *part, unsigned column);

/* Gives each of `count` rows to the specimens whose parts it has. They must outlive the trial. */
void trial_take_rows(Trial *trial, const Bytes *cells, size_t count);

/* Once it has its rows. It also binds further parts that the rows spell. */
void trial_weigh(Trial *trial);

/* Whether the rows that were found bear it out, however few they are. */
bool trial_holds(const Trial *trial);

bool trial_binds(const Trial *trial, unsigned column);

/* The binding that atom number `atom` lies in, or NULL. */
const PartBinding *trial_binding_at(const Trial *trial, unsigned atom);

/* The template of the keys, with {*} for what the row does not give. The caller frees it. */
char *trial_template(const Trial *trial);

/* Appends text, such as a key, as a template must spell it. */
void template_append_text(GString *out, Bytes text);
