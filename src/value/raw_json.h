/* Reads JSON in place. Jansson would round numbers, and refuse those past 64 bits. */
#pragma once

#include "cachetail/base/bytes.h"

/* The one value in `text`, without the space around it. Its data is NULL if `text` is not JSON.
 * The functions below take only what this gave, and parts of that. */
Bytes raw_json_whole(Bytes text);

/* `rest` starts as an array or object. Takes its next element, or its next name or value. */
bool raw_json_next(Bytes *rest, Bytes *item);

/* An object's values by name: a table from GString to Bytes. */
GHashTable *raw_json_members(Bytes object);

/* What a string stands for, in UTF-8. */
GString *raw_json_unquote(Bytes string);

/* By meaning: space, escapes, the order of members and the spelling of numbers do not count. */
bool raw_json_same(Bytes a, Bytes b);
