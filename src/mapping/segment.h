/* A template from the inside. */
#pragma once

#include "cachetail/mapping/mapping.h"
#include "template_filter.h"

#define MAX_FILTERS 8

typedef enum {
    SEGMENT_LITERAL,
    SEGMENT_COLUMN,
    SEGMENT_DATABASE,
    SEGMENT_TABLE,
    SEGMENT_CAPTURE,
    SEGMENT_WILDCARD,
} SegmentKind;

typedef struct {
    SegmentKind kind;
    GString *literal;
    char *column;
    size_t index; /* of the input, or of the capture */
    Filter *filters;
    size_t filter_count;
    GString *if_null; /* the default, through the filters after it; or NULL */
} Segment;

struct Template {
    char *text;
    Segment *segments;
    size_t count;
};

/* What a segment spells, after its filters, if that takes at most `room` bytes. The text lasts as
 * filters_apply()'s does. `table` and `values` may be NULL, for unknown. */
Value segment_spell(const Segment *segment, const TableMatch *table, const Value *values,
                    size_t room);
