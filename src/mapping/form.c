#include "form.h"

#define UNBOUNDED UINT32_MAX
#define MAX_LABEL_CHARACTERS 255
#define MAX_LABEL_BYTES 32768 /* in all: a sweep must fit a journal record */

Pb__Part *form_new(Pb__Part__Kind kind)
{
    Pb__Part *part = g_new(Pb__Part, 1);
    pb__part__init(part);
    part->kind = kind;
    return part;
}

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

/* Keeps the choices. */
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
    Pb__Part *part = form_new(kind);
    become(part, kind, literal, width, length);
    return part;
}

Pb__Part *form_of_text(uint32_t characters)
{
    return form_of(PB__PART__KIND__TEXT, "", 0, characters);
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
    Pb__Part *part =
        is_set ? form_of(PB__PART__KIND__RUN, ",", 0, total) : form_new(PB__PART__KIND__CHOICE);
    /* Outside strict mode, a bad value is stored as the empty text. */
    if (!is_set)
        form_add_choice(part, bytes_of_text(""));
    for (size_t i = 0; i < column->label_count; i++)
        (is_set ? add_to_alphabet : form_add_choice)(part, column->labels[i]);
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
        become(part, PB__PART__KIND__RUN, HEX_DIGITS, 32, 32);
        break;
    case FILTER_SHA1:
        become(part, PB__PART__KIND__RUN, HEX_DIGITS, 40, 40);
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
