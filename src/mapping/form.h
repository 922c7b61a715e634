/* What an unknown value could be spelled as: Part messages, made from types and filters. Each owns
 * its memory as an unpacked message does. */
#pragma once

#include "cachetail/binlog/column.h"
#include "record.pb-c.h"
#include "template_filter.h"

Pb__Part *form_new(Pb__Part__Kind kind);
Pb__Part *form_of_text(uint32_t characters);

/* `column` may be NULL, for any type. */
Pb__Part *form_of_column(const Column *column);

/* Makes it the form of the filter's results. */
void form_filter(Pb__Part *part, const Filter *filter);

void form_add_choice(Pb__Part *part, Bytes text);
void form_append_literal(Pb__Part *part, Bytes text);

static inline Bytes bytes_of_binary(ProtobufCBinaryData binary)
{
    return bytes_of(binary.data, binary.len);
}

static inline ProtobufCBinaryData binary_copy(Bytes bytes)
{
    return (ProtobufCBinaryData){bytes.len, g_memdup2(bytes.data, bytes.len)};
}

/* The longest FLOAT: DOUBLE's 309 digits, with a sign and 30 more after the point. */
#define MAX_FLOAT_BYTES 350
