#include "matcher.h"

#include "cachetail/base/error.h"

#define MAX_DIGITS 512

/* Shortest first, so that those of one length lie together. */
static int compare_choices(const void *a, const void *b)
{
    const ProtobufCBinaryData *first = a;
    const ProtobufCBinaryData *second = b;
    if (first->len != second->len)
        return first->len < second->len ? -1 : 1;
    return first->len > 0 ? memcmp(first->data, second->data, first->len) : 0;
}

bool matcher_init(Matcher *matcher, Pb__Part *part, GError **error)
{
    if ((unsigned)part->kind > PB__PART__KIND__CHOICE || part->base.n_unknown_fields > 0)
        return error_fail(error, "the shape has a part that this release does not know; upgrade");
    bool has_digits = part->kind == PB__PART__KIND__NUMBER || part->kind == PB__PART__KIND__PICTURE;
    if (part->scale > MAX_DIGITS || (has_digits && part->length > MAX_DIGITS))
        return error_fail(error, "the shape has a number of more than %d digits", MAX_DIGITS);
    if (part->kind == PB__PART__KIND__LITERAL && part->n_choices > 0)
        return error_fail(error, "the shape has a literal with choices");
    matcher->part = part;
    memset(matcher->allowed, part->kind != PB__PART__KIND__RUN, sizeof matcher->allowed);
    for (size_t i = 0; part->kind == PB__PART__KIND__RUN && i < part->literal.len; i++)
        matcher->allowed[part->literal.data[i]] = true;
    if (part->n_choices > 0)
        qsort(part->choices, part->n_choices, sizeof *part->choices, compare_choices);
    return true;
}

/* The latest start that is far enough back is always the best one. */
static void step_run(const Matcher *matcher, Bytes text, const bool *starts, bool *ends)
{
    const Pb__Part *part = matcher->part;
    size_t longest = part->kind == PB__PART__KIND__ANY ? SIZE_MAX : part->length;
    size_t latest = SIZE_MAX;
    size_t run = 0;
    for (size_t end = 0; end <= text.len; end++) {
        if (end >= part->width && starts[end - part->width])
            latest = end - part->width;
        ends[end] |= latest != SIZE_MAX && end - latest <= MIN(run, longest);
        run = end < text.len && matcher->allowed[text.data[end]] ? run + 1 : 0;
    }
}

static void step_text(const Pb__Part *part, Bytes text, const bool *starts, bool *ends)
{
    uint64_t characters = UINT64_C(1) << 32;
    for (size_t end = 0; end <= text.len; end++) {
        if (starts[end])
            characters = 0;
        ends[end] |= characters <= part->length;
        characters += end < text.len && (text.data[end] & 0xC0) != 0x80;
    }
}

static bool is_at(Bytes text, size_t at, uint8_t byte)
{
    return at < text.len && text.data[at] == byte;
}

static size_t count_digits(Bytes text, size_t at, size_t most)
{
    size_t count = 0;
    while (count < most && at + count < text.len && g_ascii_isdigit(text.data[at + count]))
        count++;
    return count;
}

/* The functions below mark the ends for a part that starts where `text` does. */

static void mark_number(const Pb__Part *part, Bytes text, bool *ends)
{
    size_t sign = part->negative && is_at(text, 0, '-');
    size_t width = MAX(part->width, 1);
    bool zero = is_at(text, sign, '0');
    if (sign && zero && part->scale == 0)
        return;
    size_t digits = count_digits(text, sign, zero ? MIN(width, part->length) : part->length);
    if (part->scale == 0) {
        for (size_t count = width; count <= digits; count++)
            ends[sign + count] = true;
    } else if (digits >= width && is_at(text, sign + digits, '.') &&
               count_digits(text, sign + digits + 1, part->scale) == part->scale) {
        ends[sign + digits + 1 + part->scale] = true;
    }
}

/* Marks the end of each digit, and gives the last. */
static size_t mark_digits(Bytes text, size_t at, size_t most, bool *ends)
{
    for (size_t count = count_digits(text, at, most); count > 0; count--)
        ends[++at] = true;
    return at;
}

static void mark_float(const Pb__Part *part, Bytes text, bool *ends)
{
    size_t sign = part->negative && is_at(text, 0, '-');
    bool lone_zero = part->width == 0 && is_at(text, sign, '0');
    size_t at = mark_digits(text, sign, lone_zero ? 1 : MAX_FLOAT_BYTES, ends);
    if (at == sign)
        return;
    if (is_at(text, at, '.'))
        at = mark_digits(text, at + 1, MAX_FLOAT_BYTES, ends);
    if (is_at(text, at, 'e') || is_at(text, at, 'E'))
        mark_digits(text, at + 1 + (is_at(text, at + 1, '-') || is_at(text, at + 1, '+')), 3, ends);
}

static void mark_picture(const Pb__Part *part, Bytes text, bool *ends)
{
    Bytes picture = bytes_of_binary(part->literal);
    size_t at = part->negative && is_at(text, 0, '-');
    for (size_t last = at + count_digits(text, at, part->length); at <= last; at++)
        if (picture.len <= text.len - at && picture_fits(picture, text.data + at))
            ends[at + picture.len] = true;
}

static void mark_choices(const Pb__Part *part, Bytes text, bool *ends)
{
    for (size_t i = 0; i < part->n_choices && part->choices[i].len <= text.len; i++) {
        ProtobufCBinaryData start = {part->choices[i].len, (uint8_t *)text.data};
        if (i == 0 || part->choices[i - 1].len != start.len)
            ends[start.len] |=
                bsearch(&start, part->choices, part->n_choices, sizeof start, compare_choices) != 0;
    }
}

static void mark(const Pb__Part *part, Bytes text, bool *ends)
{
    Bytes literal = bytes_of_binary(part->literal);
    if (part->kind == PB__PART__KIND__LITERAL && literal.len <= text.len)
        ends[literal.len] |= bytes_equal(literal, bytes_of(text.data, literal.len));
    else if (part->kind == PB__PART__KIND__NUMBER)
        mark_number(part, text, ends);
    else if (part->kind == PB__PART__KIND__FLOAT)
        mark_float(part, text, ends);
    else if (part->kind == PB__PART__KIND__PICTURE)
        mark_picture(part, text, ends);
    mark_choices(part, text, ends);
}

void matcher_step(const Matcher *matcher, Bytes text, const bool *starts, bool *ends)
{
    Pb__Part__Kind kind = matcher->part->kind;
    if (kind == PB__PART__KIND__TEXT)
        step_text(matcher->part, text, starts, ends);
    else if (kind == PB__PART__KIND__ANY || kind == PB__PART__KIND__BYTES ||
             kind == PB__PART__KIND__RUN)
        step_run(matcher, text, starts, ends);
    for (size_t at = 0; at <= text.len; at++)
        if (starts[at])
            mark(matcher->part, bytes_of(text.data + at, text.len - at), ends + at);
}

bool parts_equal(const Pb__Part *a, const Pb__Part *b)
{
    bool equal = a->kind == b->kind && a->length == b->length && a->width == b->width &&
                 a->scale == b->scale && a->negative == b->negative &&
                 a->n_choices == b->n_choices && compare_choices(&a->literal, &b->literal) == 0;
    for (size_t i = 0; equal && i < a->n_choices; i++)
        equal = compare_choices(&a->choices[i], &b->choices[i]) == 0;
    return equal;
}
