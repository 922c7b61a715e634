/* From a key back to the values of its columns. A KeySplitter is immutable, so threads may share
 * it. */
#pragma once

#include "cachetail/mapping/mapping.h"

/* A longer key is never split. */
#define MAX_SPLIT_KEY 4096

typedef struct KeySplitter KeySplitter;

/* For key number `key` of one table. `columns` has an element for each input, and those that the
 * key uses must not be NULL. `table` may be NULL if the key names no shard. The mapping must
 * outlive the result; `table` and `columns` need not.
 *
 * An ERROR_CONFIG says why the template cannot be inverted: {*}, a digest, bool, date, replace,
 * uuid on text, or lower or upper on a column whose `=` minds case. */
KeySplitter *parts_splitter(const Mapping *mapping, size_t key, const TableMatch *table,
                            const Column *const *columns, GError **error);
void parts_splitter_free(KeySplitter *splitter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KeySplitter, parts_splitter_free)

/* False if the key does not fit, is spared, splits in two ways, or would not be rendered back byte
 * for byte. Otherwise sets a value for each of the mapping's inputs: VALUE_NULL where the key has a
 * default, and VALUE_UNKNOWN for inputs that the key does not use. The texts lie in `key` or in
 * `scratch`, whose contents are replaced.
 *
 * `column = text` finds every row that has this key, and under a lax collation others too: render
 * the row that it finds, and compare. */
bool parts_split(const KeySplitter *splitter, Bytes key, Value *values, GString *scratch);

/* Whether parts_split() refuses the key because it splits in two ways. */
bool parts_are_ambiguous(const KeySplitter *splitter, Bytes key, GString *scratch);

/* Whether `=` can find a row that spells its key otherwise: "ines" for "Ines", or the year 0024. */
bool parts_have_aliases(const KeySplitter *splitter);
