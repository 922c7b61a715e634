/* What an unknown value could be spelled as: Part messages, made from types and filters. Each owns
 * its memory as an unpacked message does. */
#pragma once

#include "segment.h"

Pb__Part *form_new(Pb__Part__Kind kind);
Pb__Part *form_of_text(uint32_t characters);
Pb__Part *form_of_digits(uint32_t most);

/* `column` may be NULL, for any type. */
Pb__Part *form_of_column(const Column *column);

/* Makes it the form of the filter's results. */
void form_filter(Pb__Part *part, const Filter *filter);

void form_add_choice(Pb__Part *part, Bytes text);
void form_append_literal(Pb__Part *part, Bytes text);

/* Shape messages, likewise. A shape takes the parts that are added to it. `spare` may be NULL. */
Pb__Shape *shape_message_new(void);
void shape_message_add(Pb__Shape *shape, Pb__Part *part);
void shape_message_add_literal(Pb__Shape *shape, Bytes text);
void shape_message_set_spare(Pb__Shape *shape, char **spare);

/* Matches one Part. Positions in a text are followed all at once, so nothing is tried twice. */
typedef struct {
    const Pb__Part *part;
    bool allowed[256]; /* for BYTES and RUN */
} Matcher;

/* Checks the part, sorts its choices, and borrows it. */
bool matcher_init(Matcher *matcher, Pb__Part *part, GError **error);

/* Both arrays have text.len + 1 places. Marks in `ends` where the part can end, if it starts at a
 * place marked in `starts`. */
void matcher_step(const Matcher *matcher, Bytes text, const bool *starts, bool *ends);

bool parts_equal(const Pb__Part *a, const Pb__Part *b);

static inline Bytes bytes_of_binary(ProtobufCBinaryData binary)
{
    return bytes_of(binary.data, binary.len);
}

static inline ProtobufCBinaryData binary_copy(Bytes bytes)
{
    return (ProtobufCBinaryData){bytes.len, g_memdup2(bytes.data, bytes.len)};
}
