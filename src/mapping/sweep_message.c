#include "sweep_message.h"

#include "cachetail/base/message.h"
#include "cachetail/mapping/sweep.h"
#include "matcher.h"

#define MOST_SHOWN_BYTES 200
#define MOST_SHOWN_CHOICES 6

void *message_copy(const ProtobufCMessage *message)
{
    g_autoptr(GBytes) packed = message_pack(message);
    Bytes bytes = bytes_of_block(packed);
    return protobuf_c_message_unpack(message->descriptor, NULL, bytes.len, bytes.data);
}

static void describe_bytes(GString *out, ProtobufCBinaryData bytes)
{
    g_autofree char *text = bytes_printable(bytes_of(bytes.data, MIN(bytes.len, MOST_SHOWN_BYTES)));
    g_string_append_printf(out, "%s%s", text, bytes.len > MOST_SHOWN_BYTES ? "..." : "");
}

static const char *kind_name(const Pb__Part *part)
{
    switch (part->kind) {
    case PB__PART__KIND__ANY:
        return "any";
    case PB__PART__KIND__BYTES:
        return "bytes";
    case PB__PART__KIND__NUMBER:
        return part->scale > 0 ? "decimal" : "integer";
    case PB__PART__KIND__FLOAT:
        return "float";
    case PB__PART__KIND__RUN:
        return part->literal.len == strlen(HEX_DIGITS) &&
                       g_ascii_strncasecmp((char *)part->literal.data, HEX_DIGITS, 16) == 0
                   ? "hex"
                   : "text";
    case PB__PART__KIND__PICTURE:
    case PB__PART__KIND__CHOICE:
        return "";
    default:
        return "text";
    }
}

static void describe_unknown(GString *out, const Pb__Part *part)
{
    g_string_append_printf(out, "<%s", kind_name(part));
    if (part->kind == PB__PART__KIND__PICTURE)
        describe_bytes(out, part->literal);
    for (size_t i = 0; i < MIN(part->n_choices, MOST_SHOWN_CHOICES); i++) {
        if (i > 0 || part->kind != PB__PART__KIND__CHOICE)
            g_string_append_c(out, '|');
        describe_bytes(out, part->choices[i]);
    }
    g_string_append(out, part->n_choices > MOST_SHOWN_CHOICES ? "|...>" : ">");
}

void message_describe_shape(GString *out, const Pb__Shape *shape)
{
    for (size_t i = 0; shape && i < shape->n_parts; i++) {
        if (shape->parts[i]->kind == PB__PART__KIND__LITERAL)
            describe_bytes(out, shape->parts[i]->literal);
        else
            describe_unknown(out, shape->parts[i]);
    }
}

Pb__Sweep *sweep_copy(const Pb__Sweep *sweep)
{
    return message_copy(&sweep->base);
}

void sweep_free(Pb__Sweep *sweep)
{
    pb__sweep__free_unpacked(sweep, NULL);
}

static bool shapes_equal(const Pb__Shape *a, const Pb__Shape *b)
{
    if (!a || !b)
        return a == b;
    bool equal = a->n_parts == b->n_parts && a->n_spare == b->n_spare;
    for (size_t i = 0; equal && i < a->n_parts; i++)
        equal = parts_equal(a->parts[i], b->parts[i]);
    for (size_t i = 0; equal && i < a->n_spare; i++)
        equal = bytes_equal(bytes_of_binary(a->spare[i]), bytes_of_binary(b->spare[i]));
    return equal;
}

gboolean sweep_equal(gconstpointer a, gconstpointer b)
{
    const Pb__Sweep *first = a;
    const Pb__Sweep *second = b;
    return g_str_equal(first->mapping, second->mapping) && shapes_equal(first->key, second->key) &&
           shapes_equal(first->field, second->field);
}

static guint hash_shape(guint hash, const Pb__Shape *shape)
{
    for (size_t i = 0; shape && i < shape->n_parts; i++)
        for (size_t j = 0; j < shape->parts[i]->literal.len; j++)
            hash = hash * 33 + shape->parts[i]->literal.data[j];
    return hash;
}

guint sweep_hash(gconstpointer sweep)
{
    const Pb__Sweep *message = sweep;
    return hash_shape(hash_shape(g_str_hash(message->mapping), message->key), message->field);
}

char *sweep_text(const Pb__Sweep *sweep)
{
    GString *out = g_string_new(NULL);
    message_describe_shape(out, sweep->key);
    if (sweep->field)
        message_describe_shape(g_string_append(out, " field "), sweep->field);
    return g_string_free(out, FALSE);
}
