#include "form.h"

#include "cachetail/base/error.h"

#define UNBOUNDED UINT32_MAX
#define MAX_LABEL_CHARACTERS 255
#define MAX_LABEL_BYTES 32768 /* in all: a sweep must fit a journal record */
#define MAX_DIGITS 512
/* The longest FLOAT: DOUBLE's 309 digits, with a sign and 30 more after the point. */
#define MAX_FLOAT_BYTES 350

void form_add_choice(Pb__Part *part, Bytes text)
{
    part->choices = g_renew(ProtobufCBinaryData, part->choices, part->n_choices + 1);
    part->choices[part->n_choices++] = binary_copy(text);
}

void form_append_literal(Pb__Part *part, Bytes text)
{
    if (text.len == 0)
        return;
    part->literal.data = g_realloc(part->literal.data, part->literal.len + text.len);
    memcpy(part->literal.data + part->literal.len, text.data, text.len);
    part->literal.len += text.len;
}

/* Turns the part into another kind. Its choices stay. */
static void become(Pb__Part *part, Pb__Part__Kind kind, const char *literal, uint64_t width,
                   uint64_t length)
{
    g_free(part->literal.data);
    part->kind = kind;
    part->literal = binary_copy(bytes_of_text(literal));
    part->width = (uint32_t)MIN(width, UNBOUNDED);
    part->length = (uint32_t)MIN(length, UNBOUNDED);
    part->scale = 0;
    part->negative = false;
}

static Pb__Part *form_of(Pb__Part__Kind kind, const char *literal, uint64_t width, uint64_t length)
{
    Pb__Part *part = g_new(Pb__Part, 1);
    pb__part__init(part);
    become(part, kind, literal, width, length);
    return part;
}

Pb__Part *form_new(Pb__Part__Kind kind)
{
    return form_of(kind, "", 0, 0);
}

Pb__Part *form_of_text(uint32_t characters)
{
    return form_of(PB__PART__KIND__TEXT, "", 0, characters);
}

Pb__Part *form_of_digits(uint32_t most)
{
    return form_of(PB__PART__KIND__RUN, DIGITS, 1, most);
}

static bool holds(Bytes bytes, uint8_t byte)
{
    return bytes.len > 0 && memchr(bytes.data, byte, bytes.len);
}

static void add_to_alphabet(Pb__Part *part, Bytes text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!holds(bytes_of_binary(part->literal), text.data[i]))
            form_append_literal(part, bytes_of(text.data + i, 1));
}

static Pb__Part *form_of_number(const Column *column)
{
    /* Any integer's digits: widening a key's column is common, and then old keys must still fit. */
    unsigned digits = column->type == COLUMN_INTEGER ? 20 : column->precision - column->scale;
    unsigned fraction = column->scale > 0 ? column->scale + 1 : 0;
    unsigned width = column->zerofill - MIN(column->zerofill, fraction);
    Pb__Part *part = form_of(PB__PART__KIND__NUMBER, "", width, MAX(MAX(digits, width), 1));
    part->scale = column->scale;
    part->negative = !column->is_unsigned;
    return part;
}

static Pb__Part *form_of_time(const char *picture, const Column *column)
{
    Pb__Part *part = form_of(PB__PART__KIND__PICTURE, picture, 0, column->type == COLUMN_TIME);
    part->negative = column->type == COLUMN_TIME;
    if (column->scale > 0)
        form_append_literal(part, bytes_of(".999999", MIN(column->scale, 6) + 1));
    return part;
}

static Pb__Part *form_of_labels(const Column *column)
{
    bool is_set = column->type == COLUMN_SET;
    size_t total = 0;
    for (size_t i = 0; i < column->label_count; i++) {
        total += column->labels[i].len + 1;
        if (!column->labels[i].data || total > MAX_LABEL_BYTES)
            return form_of_text((MAX_LABEL_CHARACTERS + 1) * (is_set ? column->label_count : 1));
    }
    if (is_set) {
        Pb__Part *part = form_of(PB__PART__KIND__RUN, ",", 0, total);
        for (size_t i = 0; i < column->label_count; i++)
            add_to_alphabet(part, column->labels[i]);
        return part;
    }
    Pb__Part *part = form_new(PB__PART__KIND__CHOICE);
    /* Outside strict mode, a bad value is stored as the empty text. */
    form_add_choice(part, bytes_of_text(""));
    for (size_t i = 0; i < column->label_count; i++)
        form_add_choice(part, column->labels[i]);
    return part;
}

static uint32_t blob_limit(const Column *column)
{
    return column->length < 4 ? (UINT32_C(1) << 8 * column->length) - 1 : UNBOUNDED;
}

Pb__Part *form_of_column(const Column *column)
{
    switch (column ? column->type : COLUMN_OTHER) {
    case COLUMN_INTEGER:
    case COLUMN_DECIMAL:
        return form_of_number(column);
    case COLUMN_FLOAT:
    case COLUMN_DOUBLE: {
        Pb__Part *part = form_of(PB__PART__KIND__FLOAT, "", column->zerofill, 0);
        part->negative = true; /* an unsigned one can hold -0 */
        return part;
    }
    case COLUMN_BIT:
        return form_of(PB__PART__KIND__BYTES, "", (column->length + 7) / 8,
                       (column->length + 7) / 8);
    case COLUMN_YEAR:
        return form_of_time(column->length == 2 ? "99" : "9999", column);
    case COLUMN_DATE:
        return form_of_time(DATE_PICTURE, column);
    case COLUMN_TIME:
        return form_of_time("99:99:99", column);
    case COLUMN_DATETIME:
    case COLUMN_TIMESTAMP:
        return form_of_time(DATE_PICTURE " 99:99:99", column);
    case COLUMN_CHAR:
    case COLUMN_VARCHAR:
        return form_of_text(column->length);
    case COLUMN_TEXT:
        return form_of_text(blob_limit(column));
    case COLUMN_BINARY:
        return form_of(PB__PART__KIND__BYTES, "", column->length, column->length);
    case COLUMN_VARBINARY:
        return form_of(PB__PART__KIND__BYTES, "", 0, column->length);
    case COLUMN_BLOB:
        return form_of(PB__PART__KIND__BYTES, "", 0, blob_limit(column));
    case COLUMN_ENUM:
    case COLUMN_SET:
        return form_of_labels(column);
    case COLUMN_UUID:
        return form_of(PB__PART__KIND__PICTURE, UUID_PICTURE, 0, 0);
    case COLUMN_INET4:
        return form_of(PB__PART__KIND__RUN, DIGITS ".", 7, 15);
    case COLUMN_INET6:
        return form_of(PB__PART__KIND__RUN, HEX_DIGITS ":.", 2, 45);
    default:
        return form_new(PB__PART__KIND__ANY);
    }
}

static uint64_t most_bytes(const Pb__Part *part)
{
    switch (part->kind) {
    case PB__PART__KIND__BYTES:
    case PB__PART__KIND__RUN:
        return part->length;
    case PB__PART__KIND__TEXT:
        return (uint64_t)part->length * 4;
    case PB__PART__KIND__NUMBER:
        return part->length + part->scale + 2;
    case PB__PART__KIND__FLOAT:
        return MAX_FLOAT_BYTES;
    case PB__PART__KIND__PICTURE:
        return part->literal.len + part->length + 1;
    default:
        return UNBOUNDED;
    }
}

/* The bytes that it can hold; NULL if that is any. */
static GString *alphabet_of(const Pb__Part *part)
{
    GString *alphabet = NULL;
    if (part->kind == PB__PART__KIND__NUMBER)
        alphabet = g_string_new(part->scale > 0 ? DIGITS "-." : DIGITS "-");
    else if (part->kind == PB__PART__KIND__FLOAT)
        alphabet = g_string_new(DIGITS "-+.eE");
    else if (part->kind == PB__PART__KIND__PICTURE)
        alphabet = g_string_new(HEX_DIGITS "ABCDEF-");
    else if (part->kind == PB__PART__KIND__RUN)
        alphabet = g_string_new(NULL);
    if (alphabet)
        bytes_append(alphabet, bytes_of_binary(part->literal));
    return alphabet;
}

static void filter_literal(Pb__Part *part, const Filter *filter)
{
    Bytes text = bytes_of_binary(part->literal);
    if (!filters_apply(filter, 1, &text)) {
        become(part, PB__PART__KIND__ANY, "", 0, 0);
        return;
    }
    g_free(part->literal.data);
    part->literal = binary_copy(text);
}

static void change_case(Pb__Part *part, const Filter *filter)
{
    bool is_ascii = true;
    for (size_t i = 0; i < part->literal.len; i++)
        is_ascii &= part->literal.data[i] < 0x80;
    /* Beyond ASCII a letter's bytes change, and even their number, but it stays one character. */
    if (!is_ascii || part->kind == PB__PART__KIND__BYTES)
        become(part, PB__PART__KIND__TEXT, "", 0, most_bytes(part));
    else
        filter_literal(part, filter);
}

static void replace(Pb__Part *part, const Filter *filter)
{
    g_autoptr(GString) alphabet = alphabet_of(part);
    for (const char *c = filter->from; alphabet && *c; c++)
        if (!holds(bytes_of_string(alphabet), (uint8_t)*c))
            return;
    uint64_t growth = MAX(strlen(filter->to), 1);
    if (part->kind == PB__PART__KIND__PICTURE && !strpbrk(filter->from, HEX_DIGITS "ABCDEFxX") &&
        !strpbrk(filter->to, "9xX") && !(part->negative && strchr(filter->from, '-'))) {
        filter_literal(part, filter);
    } else if (alphabet) {
        become(part, PB__PART__KIND__RUN, "", 0, most_bytes(part) * growth);
        add_to_alphabet(part, bytes_of_string(alphabet));
        add_to_alphabet(part, bytes_of_text(filter->to));
    } else if (part->kind != PB__PART__KIND__ANY) {
        become(part, part->kind, "", 0, part->length * growth);
    }
}

/* False, and no choices are left, if the filter refused one or they grew too long. */
static bool filter_choices(Pb__Part *part, const Filter *filter)
{
    size_t total = 0;
    for (size_t i = 0; i < part->n_choices; i++) {
        Bytes text = bytes_of_binary(part->choices[i]);
        if (!filters_apply(filter, 1, &text) || total + text.len > MAX_LABEL_BYTES) {
            while (part->n_choices > 0)
                g_free(part->choices[--part->n_choices].data);
            return false;
        }
        total += text.len;
        ProtobufCBinaryData filtered = binary_copy(text);
        g_free(part->choices[i].data);
        part->choices[i] = filtered;
    }
    return true;
}

void form_filter(Pb__Part *part, const Filter *filter)
{
    if (part->kind == PB__PART__KIND__CHOICE) {
        if (filter_choices(part, filter))
            return;
        become(part, PB__PART__KIND__ANY, "", 0, 0);
    }
    uint64_t least = part->kind == PB__PART__KIND__BYTES ? part->width : 0;
    switch (filter->kind) {
    case FILTER_LOWER:
    case FILTER_UPPER:
        change_case(part, filter);
        break;
    case FILTER_HEX:
        become(part, PB__PART__KIND__RUN, HEX_DIGITS, least * 2, most_bytes(part) * 2);
        break;
    case FILTER_UUID:
        become(part, PB__PART__KIND__PICTURE, UUID_PICTURE, 0, 0);
        break;
    case FILTER_MD5:
    case FILTER_SHA1:
    case FILTER_SHA256:
        become(part, PB__PART__KIND__RUN, HEX_DIGITS, filter_digest_length(filter->kind),
               filter_digest_length(filter->kind));
        break;
    case FILTER_BOOL:
        become(part, PB__PART__KIND__CHOICE, "", 0, 0);
        form_add_choice(part, bytes_of_text(filter->from));
        form_add_choice(part, bytes_of_text(filter->to));
        break;
    case FILTER_DATE:
        become(part, PB__PART__KIND__PICTURE, DATE_PICTURE, 0, 0);
        break;
    case FILTER_REPLACE:
        replace(part, filter);
        break;
    case FILTER_DEFAULT:
        break;
    }
}

/* ---- Shapes ---- */

Pb__Shape *shape_message_new(void)
{
    Pb__Shape *shape = g_new(Pb__Shape, 1);
    pb__shape__init(shape);
    return shape;
}

void shape_message_add(Pb__Shape *shape, Pb__Part *part)
{
    shape->parts = g_renew(Pb__Part *, shape->parts, shape->n_parts + 1);
    shape->parts[shape->n_parts++] = part;
}

void shape_message_add_literal(Pb__Shape *shape, Bytes text)
{
    if (text.len == 0)
        return;
    if (shape->n_parts == 0 || shape->parts[shape->n_parts - 1]->kind != PB__PART__KIND__LITERAL)
        shape_message_add(shape, form_new(PB__PART__KIND__LITERAL));
    form_append_literal(shape->parts[shape->n_parts - 1], text);
}

void shape_message_set_spare(Pb__Shape *shape, char **spare)
{
    shape->n_spare = spare ? g_strv_length(spare) : 0;
    shape->spare = g_new(ProtobufCBinaryData, shape->n_spare);
    for (size_t i = 0; i < shape->n_spare; i++)
        shape->spare[i] = binary_copy(bytes_of_text(spare[i]));
}

/* ---- Matching ---- */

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
    bool is_known =
        (unsigned)part->kind <= PB__PART__KIND__CHOICE || part->kind == PB__PART__KIND__SPELLING;
    if (!is_known || part->base.n_unknown_fields > 0)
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

/* Of the starts that lie at least `width` bytes before an end, only the latest need be tried: an
 * earlier one makes the run longer, and holds all the same bytes. */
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
    else if (part->kind == PB__PART__KIND__SPELLING)
        fold_mark_spellings(part->folding, literal, text, ends);
    mark_choices(part, text, ends);
}

void matcher_step(const Matcher *matcher, Bytes text, const bool *starts, bool *ends)
{
    Pb__Part__Kind kind = matcher->part->kind;
    bool is_run =
        kind == PB__PART__KIND__ANY || kind == PB__PART__KIND__BYTES || kind == PB__PART__KIND__RUN;
    if (kind == PB__PART__KIND__TEXT)
        step_text(matcher->part, text, starts, ends);
    else if (is_run)
        step_run(matcher, text, starts, ends);
    if ((is_run || kind == PB__PART__KIND__TEXT) && matcher->part->n_choices == 0)
        return;
    for (size_t at = 0; at <= text.len; at++)
        if (starts[at])
            mark(matcher->part, bytes_of(text.data + at, text.len - at), ends + at);
}

bool parts_equal(const Pb__Part *a, const Pb__Part *b)
{
    bool equal = a->kind == b->kind && a->length == b->length && a->width == b->width &&
                 a->scale == b->scale && a->folding == b->folding && a->negative == b->negative &&
                 a->n_choices == b->n_choices && compare_choices(&a->literal, &b->literal) == 0;
    for (size_t i = 0; equal && i < a->n_choices; i++)
        equal = compare_choices(&a->choices[i], &b->choices[i]) == 0;
    return equal;
}
