#include "cachetail/mapping/shape.h"

#include "cachetail/base/error.h"
#include "cachetail/base/message.h"
#include "cachetail/mapping/glob.h"
#include "cachetail/mapping/members.h"
#include "cachetail/mapping/sweep.h"
#include "form.h"

#define MAX_PARTS 4096
#define SHORT_KEY 512
#define MOST_SHOWN_BYTES 200
#define MOST_SHOWN_CHOICES 6
/* Redis's matching takes time that grows with the key's length to the power of the stars. */
#define MAX_GLOB_STARS 3

struct Shape {
    Pb__Shape *message;
    Matcher *matchers;
    size_t count;
    size_t first_unknown; /* `count` if there is none */
    GString *prefix;
    GString *glob; /* these two are NULL if the message is borrowed */
    GString *text;
};

static bool is_literal(const Pb__Part *part)
{
    return part->kind == PB__PART__KIND__LITERAL;
}

static void describe_bytes(GString *out, ProtobufCBinaryData bytes)
{
    g_autofree char *text = bytes_printable(bytes_of(bytes.data, MIN(bytes.len, MOST_SHOWN_BYTES)));
    g_string_append_printf(out, "%s%s", text, bytes.len > MOST_SHOWN_BYTES ? "..." : "");
}

static const char *kind_name(const Pb__Part *part)
{
    static const char *const names[] = {
        [PB__PART__KIND__ANY] = "any",
        [PB__PART__KIND__BYTES] = "bytes",
        [PB__PART__KIND__NUMBER] = "integer",
        [PB__PART__KIND__FLOAT] = "float",
        [PB__PART__KIND__SPELLING] = "any spelling of ",
        [PB__PART__KIND__PICTURE] = "",
        [PB__PART__KIND__CHOICE] = "",
    };
    if (part->kind == PB__PART__KIND__NUMBER && part->scale > 0)
        return "decimal";
    if (part->kind == PB__PART__KIND__RUN && part->literal.len == strlen(HEX_DIGITS) &&
        g_ascii_strncasecmp((char *)part->literal.data, HEX_DIGITS, 16) == 0)
        return "hex";
    return (unsigned)part->kind < G_N_ELEMENTS(names) && names[part->kind] ? names[part->kind]
                                                                           : "text";
}

static void describe_unknown(GString *out, const Pb__Part *part)
{
    g_string_append_printf(out, "<%s", kind_name(part));
    if (part->kind == PB__PART__KIND__PICTURE || part->kind == PB__PART__KIND__SPELLING)
        describe_bytes(out, part->literal);
    for (size_t i = 0; i < MIN(part->n_choices, MOST_SHOWN_CHOICES); i++) {
        if (i > 0 || part->kind != PB__PART__KIND__CHOICE)
            g_string_append_c(out, '|');
        describe_bytes(out, part->choices[i]);
    }
    g_string_append(out, part->n_choices > MOST_SHOWN_CHOICES ? "|...>" : ">");
}

static void describe_shape(GString *out, const Pb__Shape *shape)
{
    for (size_t i = 0; shape && i < shape->n_parts; i++) {
        if (is_literal(shape->parts[i]))
            describe_bytes(out, shape->parts[i]->literal);
        else
            describe_unknown(out, shape->parts[i]);
    }
}

static void build_glob(Shape *shape)
{
    Pb__Part **parts = shape->message->parts;
    size_t suffix = shape->count;
    while (suffix > 0 && is_literal(parts[suffix - 1]))
        suffix--;
    size_t stars = 0;
    for (size_t i = 0; i < shape->count; i++) {
        if (is_literal(parts[i])) {
            if (stars < MAX_GLOB_STARS || i >= suffix)
                glob_append_escaped(shape->glob, bytes_of_binary(parts[i]->literal));
        } else if (stars < MAX_GLOB_STARS && (i == 0 || is_literal(parts[i - 1]))) {
            g_string_append_c(shape->glob, '*');
            stars++;
        }
    }
}

static Shape *compile(Pb__Shape *message, bool borrows, GError **error)
{
    if (!message || message->n_parts > MAX_PARTS || message->base.n_unknown_fields > 0) {
        error_fail(error, "the shape is missing, has over %d parts, or is from a later release",
                   MAX_PARTS);
        return NULL;
    }
    g_autoptr(Shape) shape = g_new(Shape, 1);
    *shape = (Shape){.message = borrows ? message : message_copy(&message->base),
                     .matchers = g_new(Matcher, message->n_parts),
                     .count = message->n_parts,
                     .prefix = g_string_new(NULL),
                     .glob = borrows ? NULL : g_string_new(NULL),
                     .text = borrows ? NULL : g_string_new(NULL)};
    for (size_t i = 0; i < shape->count; i++) {
        Pb__Part *part = shape->message->parts[i];
        if (!matcher_init(&shape->matchers[i], part, error))
            return NULL;
        if (shape->first_unknown == i && is_literal(part)) {
            bytes_append(shape->prefix, bytes_of_binary(part->literal));
            shape->first_unknown++;
        }
    }
    if (!borrows) {
        build_glob(shape);
        describe_shape(shape->text, message);
    }
    return g_steal_pointer(&shape);
}

Shape *shape_compile(const Pb__Shape *message, GError **error)
{
    return compile((Pb__Shape *)message, false, error);
}

Shape *shape_borrow(Pb__Shape *message, GError **error)
{
    return compile(message, true, error);
}

void shape_free(Shape *shape)
{
    if (!shape)
        return;
    if (shape->glob) {
        pb__shape__free_unpacked(shape->message, NULL);
        g_string_free(shape->glob, TRUE);
        g_string_free(shape->text, TRUE);
    }
    g_string_free(shape->prefix, TRUE);
    g_free(shape->matchers);
    g_free(shape);
}

static bool has_prefix(const Shape *shape, Bytes text)
{
    return text.len >= shape->prefix->len &&
           bytes_equal(shape_prefix(shape), bytes_of(text.data, shape->prefix->len));
}

bool shape_fits(const Shape *shape, Bytes key)
{
    if (key.len == 0)
        key = bytes_of_text("");
    if (!has_prefix(shape, key))
        return false;
    Bytes rest = bytes_of(key.data + shape->prefix->len, key.len - shape->prefix->len);
    size_t places = rest.len + 1;
    bool short_marks[2 * SHORT_KEY];
    g_autofree bool *long_marks = places > SHORT_KEY ? g_new(bool, 2 * places) : NULL;
    bool *starts = long_marks ? long_marks : short_marks;
    bool *ends = starts + places;
    memset(starts, false, places);
    starts[0] = true;
    for (size_t i = shape->first_unknown; i < shape->count; i++) {
        memset(ends, false, places);
        matcher_step(&shape->matchers[i], rest, starts, ends);
        bool *spent = starts;
        starts = ends;
        ends = spent;
    }
    bool fits = starts[rest.len];
    for (size_t i = 0; fits && i < shape->message->n_spare; i++)
        fits = !glob_match(bytes_of_binary(shape->message->spare[i]), key);
    return fits;
}

static bool spares_no_more(const Pb__Shape *broad, const Pb__Shape *narrow)
{
    bool same = broad->n_spare <= narrow->n_spare;
    for (size_t i = 0; same && i < broad->n_spare; i++)
        same = bytes_equal(bytes_of_binary(broad->spare[i]), bytes_of_binary(narrow->spare[i]));
    return same;
}

/* shape_covers() matches the broad shape against the narrow one as if that were a text, with a
 * place for each literal byte and one for each unknown part. */
static size_t width_as_text(const Pb__Part *part)
{
    return is_literal(part) ? part->literal.len : 1;
}

/* A spelling that is too long for its column is not taken for a key of the mapping. */
static bool takes_part(const Pb__Part *broad, const Pb__Part *narrow)
{
    return parts_equal(broad, narrow) ||
           (broad->kind == PB__PART__KIND__TEXT && narrow->kind == PB__PART__KIND__SPELLING &&
            narrow->literal.len <= (uint64_t)broad->length * 4);
}

static void step_over_shape(const Matcher *matcher, const Shape *narrow, size_t places,
                            const bool *starts, bool *ends)
{
    const Pb__Part *part = matcher->part;
    if (part->kind == PB__PART__KIND__ANY && part->width == 0) {
        for (size_t at = 0; at < places; at++)
            ends[at] = starts[at] || (at > 0 && ends[at - 1]);
        return;
    }
    bool can_be_empty = false;
    matcher_step(matcher, bytes_of_text(""), &(bool){true}, &can_be_empty);
    if (can_be_empty)
        memcpy(ends, starts, places);
    for (size_t i = 0, at = 0; i < narrow->count; i++) {
        const Pb__Part *other = narrow->matchers[i].part;
        if (!is_literal(other))
            ends[at + 1] |= starts[at] && takes_part(part, other);
        else if (other->literal.len > 0)
            matcher_step(matcher, bytes_of_binary(other->literal), starts + at, ends + at);
        at += width_as_text(other);
    }
}

bool shape_covers(const Shape *broad, const Shape *narrow)
{
    if (!has_prefix(broad, shape_prefix(narrow)) ||
        !spares_no_more(broad->message, narrow->message))
        return false;
    size_t places = 1;
    for (size_t i = 0; i < narrow->count; i++)
        places += width_as_text(narrow->matchers[i].part);
    g_autofree bool *starts = g_new0(bool, places);
    g_autofree bool *ends = g_new(bool, places);
    starts[broad->prefix->len] = true;
    for (size_t i = broad->first_unknown; i < broad->count; i++) {
        memset(ends, false, places);
        step_over_shape(&broad->matchers[i], narrow, places, starts, ends);
        memcpy(starts, ends, places);
    }
    return starts[places - 1];
}

Bytes shape_prefix(const Shape *shape)
{
    return bytes_of_string(shape->prefix);
}

Bytes shape_glob(const Shape *shape)
{
    return bytes_of_string(shape->glob);
}

const char *shape_text(const Shape *shape)
{
    return shape->text->str;
}

bool shape_is_exact(const Shape *shape)
{
    return shape->first_unknown == shape->count;
}

/* ---- Sweeps ---- */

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
    return equal && spares_no_more(a, b);
}

gboolean sweep_equal(gconstpointer a, gconstpointer b)
{
    const Pb__Sweep *first = a;
    const Pb__Sweep *second = b;
    return g_str_equal(first->mapping, second->mapping) && shapes_equal(first->key, second->key) &&
           shapes_equal(first->field, second->field) &&
           messages_equal((const ProtobufCMessage *)first->check,
                          (const ProtobufCMessage *)second->check) &&
           members_equal(first->members, second->members);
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
    GString *out = g_string_new(sweep->members ? "the members of " : "");
    describe_shape(out, sweep->key);
    if (sweep->field)
        describe_shape(g_string_append(out, " field "), sweep->field);
    return g_string_free(out, FALSE);
}

GString *shape_fill_in(const Pb__Shape *shape, Bytes filler)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < shape->n_parts; i++) {
        const Pb__Part *part = shape->parts[i];
        bytes_append(text, part->kind == PB__PART__KIND__LITERAL
                               ? bytes_of(part->literal.data, part->literal.len)
                               : filler);
    }
    return text;
}
