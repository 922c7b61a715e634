/* Which keys a row has. Once built, a mapping is immutable and may be shared between threads.
 *
 * `values` and `columns` are arrays with an element for each of the mapping's inputs, in order. */
#pragma once

#include "cachetail/binlog/column.h"
#include "cachetail/binlog/value.h"
#include "cachetail/mapping/table_pattern.h"
#include "cachetail/mapping/template.h"
#include "cachetail/sql/user_statement.h"
#include "record.pb-c.h"

/* So that callers can keep the arrays on the stack. */
#define MAX_INPUTS 64

#define FINGERPRINT_LENGTH 16

/* A column that the mapping reads. Names ignore case. */
typedef struct {
    char *name;
    /* In a key or the field. With `keys_from`, such a value comes from the result if that has a
     * column of this name, so the table need not have it. */
    bool in_key;
    bool in_when;   /* always from the row */
    bool in_lookup; /* always from the row */
} MappingInput;

typedef struct Content Content;       /* content.h */
typedef struct Derivation Derivation; /* derived.h */

typedef struct Mapping {
    char *name;
    char *file;
    unsigned line;
    const char *preset;  /* interned: the name of the entry that it comes from; or NULL */
    TablePattern *table; /* it is empty if mapping_query() gives the tables */
    Template **keys;
    size_t key_count;
    Template *field;          /* or NULL */
    Pb__Members *members;     /* NULL unless its keys are sets: members.h */
    UserStatement *keys_from; /* or NULL. For one to run, see keys_from.h. */
    char *keys_from_pattern;  /* as written, if it has {@table} or the like; otherwise NULL */
    UserStatement *query;     /* or NULL */
    const char *database;   /* of the bare names in mapping_query(), or NULL; the Config owns it */
    Derivation *derivation; /* NULL for a mapping that the configuration declares */
    /* NULL-terminated, or NULL. An UPDATE that changes none of these columns and none of the
     * inputs, nor one that content_may_read(), is skipped. They are not inputs themselves. */
    char **watch;
    char **spare; /* Redis globs; NULL-terminated, or NULL */
    MappingInput inputs[MAX_INPUTS];
    size_t input_count;
    GPtrArray *when;  /* private; NULL if there is no `when` */
    Content *content; /* NULL if it does not describe its value */
    GPtrArray *feeds; /* each Mapping with a `content` and a key of this one's; itself first */
    bool refresh;     /* a change rewrites the key, as the first of `feeds` describes it */
    bool populate;    /* even if it is not cached */
    bool primary_after_write;                 /* its own setting, or that of one that it feeds */
    char fingerprint[FINGERPRINT_LENGTH + 1]; /* private */
} Mapping;

/* Building. The mapping takes `table`, and owns whatever is stored in `watch` and `spare`. */
Mapping *mapping_new(const char *name, TablePattern *table, const char *file, unsigned line);
bool mapping_add_key(Mapping *mapping, const char *template, GError **error);
bool mapping_set_field(Mapping *mapping, const char *template, GError **error);
bool mapping_set_query(Mapping *mapping, const char *select, GError **error);
/* Adds `text` to the values that `column` may have. */
bool mapping_add_when(Mapping *mapping, const char *column, const char *text, bool is_number,
                      GError **error);
/* Makes the column an input, unless it is one, and gives its place. */
bool mapping_add_input(Mapping *mapping, const char *column, size_t *index, GError **error);

/* Another reference, which is freed as the first is. */
Mapping *mapping_share(const Mapping *mapping);
void mapping_free(Mapping *mapping);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Mapping, mapping_free)

/* What a mapping without a `table` has in its place: its `query` or its `load`. Otherwise NULL. */
const UserStatement *mapping_query(const Mapping *mapping);

/* The place of a column among the inputs, or -1. */
int mapping_find_input(const Mapping *mapping, const char *column);

/* Whether a key or the field holds the name of its table or database, or a part of one. */
bool mapping_names_table(const Mapping *mapping);

/* Hex digits that change with whatever decides which keys the mapping invalidates and what they
 * hold, in it or in a mapping that feeds its value. Its name and its times do not count. */
const char *mapping_fingerprint(const Mapping *mapping);

/* Narrower ones, which may be stored too. The caller frees each. The outline is its table and keys
 * as text. The digests are in hex: one of whatever decides which keys its rows have, and one, for a
 * mapping with a `content`, of what `warm` would write. */
char *mapping_outline(const Mapping *mapping);
char *mapping_digest_keys(const Mapping *mapping);
char *mapping_digest_values(const Mapping *mapping);

/* Value number `index` of those that `when` allows an input, or NULL past the last. */
const char *mapping_when_value(const Mapping *mapping, size_t input, size_t index, bool *is_number);

/* False only if the row certainly fails `when`, under any collation. `columns`, or any of its
 * elements, may be NULL. Allocates nothing. */
bool mapping_selects(const Mapping *mapping, const Value *values, const Column *const *columns);

typedef enum {
    RENDERED_KEY,
    RENDERED_NONE,    /* a NULL with no default, or a key that the mapping spares */
    RENDERED_PARTIAL, /* a value is unknown, or the template has {*}: call mapping_sweep() */
} Rendered;

/* On RENDERED_KEY, has appended key number `key` to `out`, then the field if the mapping has one,
 * and set *key_len to the key's own length. Otherwise `out` is as it was. Allocates nothing once
 * `out` has grown. Does not look at `when`. */
Rendered mapping_render(const Mapping *mapping, size_t key, const TableMatch *table,
                        const Value *values, GString *out, size_t *key_len);

/* What makes the spellings of a template's text columns alike, or 0. `columns`, or any of its
 * elements, may be NULL. */
Folding template_folding(const Template *template, const Column *const *columns);

/* The same for key number `key`. One that starts with such a column has no other spellings, since
 * those would lie under someone else's prefix. */
Folding mapping_folding(const Mapping *mapping, size_t key, const Column *const *columns);

/* Whether a filter hides the spelling of input number `input`: a digest, hex or `replace`. */
bool template_hides_spelling(const Template *template, size_t input);

/* Whether it is there only after `lower` or `upper`. */
bool template_folds_case(const Template *template, size_t input);

/* As mapping_render(), with the text columns in their folded form. */
Rendered mapping_render_folded(const Mapping *mapping, size_t key, const TableMatch *table,
                               const Value *values, const Column *const *columns, GString *out,
                               size_t *key_len);

/* The sweep of every key that template number `key` could give, as narrow as the known values and
 * the unknown ones' types allow. Free it with sweep_free(). NULL if the row has no key. A key with
 * unknown parts takes every spelling of its known ones.
 *
 * A NULL `values` is all unknown. A NULL `table` is any table of the pattern. A NULL `columns`, or
 * element of it, is a column of any type, which matches any text: avoid that. */
Pb__Sweep *mapping_sweep(const Mapping *mapping, size_t key, const TableMatch *table,
                         const Value *values, const Column *const *columns, const char *reason);

/* Whether a key must never be touched: it starts with "cachetail", or matches a `spare` glob.
 * `mapping` may be NULL, for one that is no longer configured. */
bool mapping_spares(const Mapping *mapping, Bytes key);
