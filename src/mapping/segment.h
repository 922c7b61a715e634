/* A template from the inside. */
#pragma once

#include "cachetail/mapping/mapping.h"

/* ---- What follows a "|" in a placeholder ---- */

#define MAX_FILTERS 8

/* A longer key would not fit a journal record, so the value that makes it so counts as unknown. */
#define MAX_KEY_BYTES ((size_t)256 * 1024)

/* The numbers are stored, as are those of SegmentKind. */
typedef enum {
    FILTER_LOWER,
    FILTER_UPPER,
    FILTER_HEX,
    FILTER_UUID,
    FILTER_MD5,
    FILTER_SHA1,
    FILTER_DATE,
    FILTER_DEFAULT,
    FILTER_REPLACE,
    FILTER_SHA256,
    FILTER_BOOL,
} FilterKind;

typedef struct {
    FilterKind kind;
    const char *from; /* replace; bool, for true. Interned, as is `to`. */
    const char *to;   /* replace, default; bool, for false */
} Filter;

#define UUID_PICTURE "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
#define DATE_PICTURE "9999-99-99"
#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"

/* Reads from after the "|" up to the next "|" or "}". */
bool filter_parse(Filter *filter, const char **at, GError **error);

const char *filter_name(FilterKind kind);

/* How many hex digits it gives, or 0 if it is no digest. */
size_t filter_digest_length(FilterKind kind);

/* Replaces *text with the result, which lasts until this thread's next call. False if there is no
 * telling what the application would make of the text. */
bool filters_apply(const Filter *filters, size_t count, Bytes *text);

/* Whether `text` is spelled as `picture`, in which 9 is a digit, and x and X are hex digits. */
bool picture_fits(Bytes picture, const uint8_t *text);

/* ---- Segments ---- */

typedef enum {
    SEGMENT_LITERAL,
    SEGMENT_COLUMN,
    SEGMENT_DATABASE,
    SEGMENT_TABLE,
    SEGMENT_CAPTURE,
    SEGMENT_WILDCARD,
    SEGMENT_COMPOSED, /* {(text)|digest} */
} SegmentKind;

typedef struct {
    SegmentKind kind;
    GString *literal;
    Template *composed; /* it has no {*} and no composed text of its own */
    const char *column; /* interned */
    size_t index;       /* of the input, or of the capture */
    size_t filter_count;
    GString *if_null; /* the default, through the filters after it; or NULL */
    Filter filters[MAX_FILTERS];
} Segment;

struct Template {
    char *text;
    Segment *segments;
    size_t count;
};

bool segment_has_filter(const Segment *segment, FilterKind kind);
bool segment_has_digest(const Segment *segment);
bool segment_has_column(const Segment *segment);

/* Whether it spells the mapping's input number `input`. */
bool segment_uses(const Segment *segment, size_t input);

/* What a segment spells, after its filters, if that takes at most `room` bytes. The text lasts as
 * filters_apply()'s does. `table` and `values` may be NULL, for unknown. */
Value segment_spell(const Segment *segment, const TableMatch *table, const Value *values,
                    size_t room);
