/* Which mappings own a key; and if none does, which comes nearest, and where the key strays. */
#include "cachetail/base/suggest.h"
#include "cachetail/mapping/owner.h"
#include "cachetail/mapping/sweep.h"
#include "explainer.h"

/* A miss scores a multiple of this for its kind, plus the length of what fits. It is far more than
 * any such length, so the kind counts first. */
#define RANK (1 << 20)

typedef struct {
    const GPtrArray *mappings;
    Bytes key;
    json_t *owners;
    json_t *nearest;
    size_t score;
} OwnerSearch;

/* The first `count` parts of `whole`, perhaps with any text before or after, and sparing nothing.
 */
static Shape *cut(const Pb__Shape *whole, bool any_before, size_t count, bool any_after)
{
    Pb__Part any = PB__PART__INIT;
    any.kind = PB__PART__KIND__ANY;
    g_autofree Pb__Part **parts = g_new(Pb__Part *, count + 2);
    Pb__Shape shape = PB__SHAPE__INIT;
    shape.parts = parts;
    if (any_before)
        parts[shape.n_parts++] = &any;
    for (size_t i = 0; i < count; i++)
        parts[shape.n_parts++] = whole->parts[i];
    if (any_after)
        parts[shape.n_parts++] = &any;
    return shape_compile(&shape, NULL);
}

static bool cut_fits(const Pb__Shape *whole, bool any_before, size_t count, bool any_after,
                     Bytes key)
{
    g_autoptr(Shape) shape = cut(whole, any_before, count, any_after);
    return shape != NULL && shape_fits(shape, key);
}

static size_t count_literal_bytes(const Pb__Shape *shape, size_t parts)
{
    size_t count = 0;
    for (size_t i = 0; i < parts; i++)
        if (shape->parts[i]->kind == PB__PART__KIND__LITERAL)
            count += shape->parts[i]->literal.len;
    return count;
}

static bool is_near(const char *wanted, Bytes key, size_t length)
{
    g_autofree char *start = g_strndup((const char *)key.data, length);
    return suggest_nearest(start, &wanted, 1) != NULL;
}

/* Whether the key starts with a misspelling of the prefix. That start is either as long as the
 * prefix, or ends at the prefix's last character, which is usually a colon. */
static bool is_slip(Bytes prefix, Bytes key)
{
    if (prefix.len <= 1 || key.len == 0)
        return false;
    g_autofree char *wanted = g_strndup((const char *)prefix.data, prefix.len);
    if (is_near(wanted, key, MIN(key.len, prefix.len)))
        return true;
    const uint8_t *last = memchr(key.data, prefix.data[prefix.len - 1], key.len);
    return last != NULL && is_near(wanted, key, (size_t)(last + 1 - key.data));
}

/* Why the key does not fit, and in *score how near it comes: 0 for not at all. */
static char *describe_miss(const Pb__Shape *message, const Shape *shape, Bytes key, size_t *score)
{
    size_t all = message->n_parts, fitting = 0;
    while (fitting < all && cut_fits(message, false, fitting + 1, true, key))
        fitting++;
    *score = count_literal_bytes(message, fitting);
    if (cut_fits(message, false, all, false, key)) {
        *score += (size_t)4 * RANK;
        return g_strdup("the key fits, but is spared: by `spare`, or as one of cachetail's own");
    }
    if (cut_fits(message, true, all, false, key)) {
        *score = (size_t)3 * RANK + count_literal_bytes(message, all);
        return g_strdup("the key has more before that; does the application add a prefix?");
    }
    if (*score > 0) {
        *score = (size_t)2 * RANK + 2 * *score + (fitting == all);
        g_autoptr(Shape) start = cut(message, false, fitting, false);
        return fitting == all
                   ? g_strdup("the key goes on after that")
                   : g_strdup_printf("the key fits only as far as %s", shape_text(start));
    }
    *score = is_slip(shape_prefix(shape), key) ? RANK : 0;
    return g_strdup("the key starts a little differently");
}

static void try_shape(OwnerSearch *search, const Mapping *mapping, const Pb__Sweep *sweep,
                      bool typed)
{
    g_autoptr(KeyOwner) owner = key_owner_new(sweep, search->mappings, NULL);
    if (owner == NULL)
        return;
    const Shape *shape = owner->key;
    json_auto_t *found = json_pack("{ss so so sb}", "mapping", mapping->name, "table",
                                   jsonify_text(mapping->table->text), "shape",
                                   jsonify_text(shape_text(shape)), "typed", typed);
    if (key_owner_could_have(owner, search->key)) {
        size_t count = json_array_size(search->owners);
        if (count == 0 || !json_equal(json_array_get(search->owners, count - 1), found))
            json_array_append(search->owners, found);
        return;
    }
    size_t score = 0;
    g_autofree char *why = describe_miss(sweep->key, shape, search->key, &score);
    if (score <= search->score)
        return;
    json_object_set_new(found, "why", jsonify_text(why));
    json_decref(search->nearest);
    search->nearest = json_incref(found);
    search->score = score;
}

/* Without the tail's shapes the columns' types are not known, and a column may be any text. */
static void try_mapping(OwnerSearch *search, const Mapping *mapping, const Pb__Record *shapes)
{
    bool typed = false;
    for (size_t i = 0; shapes != NULL && i < shapes->n_sweeps; i++) {
        if (g_str_equal(shapes->sweeps[i]->mapping, mapping->name)) {
            try_shape(search, mapping, shapes->sweeps[i], true);
            typed = true;
        }
    }
    for (size_t key = 0; !typed && key < mapping->key_count; key++) {
        g_autoptr(Pb__Sweep) sweep = mapping_sweep(mapping, key, NULL, NULL, NULL, "");
        try_shape(search, mapping, sweep, false);
    }
}

void explain_owners(json_t *result, const Config *config, const Pb__Record *shapes, Bytes key)
{
    OwnerSearch search = {
        .mappings = config->mappings, .key = key, .owners = json_object_get(result, "owners")};
    for (unsigned i = 0; i < config->mappings->len; i++)
        try_mapping(&search, config->mappings->pdata[i], shapes);
    if (json_array_size(search.owners) == 0 && search.nearest != NULL)
        json_object_set(result, "nearest", search.nearest);
    json_decref(search.nearest);
}
