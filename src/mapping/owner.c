#include "cachetail/mapping/owner.h"

#include "cachetail/base/error.h"
#include "cachetail/mapping/glob.h"
#include "cachetail/mapping/sweep.h"

static bool fits_any_text(const Pb__Shape *shape)
{
    bool open = false;
    for (size_t i = 0; i < shape->n_parts; i++) {
        const Pb__Part *part = shape->parts[i];
        if (part->kind == PB__PART__KIND__ANY || part->kind == PB__PART__KIND__BYTES ||
            part->kind == PB__PART__KIND__TEXT)
            open = true;
        else if (part->kind != PB__PART__KIND__LITERAL || part->literal.len > 0)
            return false;
    }
    return open;
}

/* The shape's literals, with a byte that no one writes in a glob for each unknown part. */
static GString *outline(const Pb__Shape *shape)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < shape->n_parts; i++) {
        const Pb__Part *part = shape->parts[i];
        bytes_append(text, part->kind == PB__PART__KIND__LITERAL
                               ? bytes_of(part->literal.data, part->literal.len)
                               : bytes_of("", 1));
    }
    return text;
}

/* Every mapping's globs count, with one exception. "user:{name}" may spare "user:*:orders" just
 * because those keys are another mapping's, and that one's sweeps must still remove them. */
static void gather_spares(KeyOwner *owner, const GPtrArray *mappings)
{
    g_autoptr(GString) keys = outline(owner->sweep->key);
    for (unsigned i = 0; i < mappings->len; i++) {
        const Mapping *mapping = mappings->pdata[i];
        bool own = strcmp(mapping->name, owner->sweep->mapping) == 0;
        if (own)
            owner->mapping = mapping;
        for (char **glob = mapping->spare; glob != NULL && *glob != NULL; glob++)
            if (own || !glob_match(bytes_of_text(*glob), bytes_of_string(keys)))
                g_ptr_array_add(owner->spares, *glob);
    }
}

KeyOwner *key_owner_new(const Pb__Sweep *sweep, const GPtrArray *mappings, GError **error)
{
    g_autoptr(KeyOwner) owner = g_new0(KeyOwner, 1);
    owner->spares = g_ptr_array_new();
    owner->key = shape_compile(sweep->key, error);
    if (owner->key == NULL)
        return NULL;
    if (fits_any_text(sweep->key)) {
        error_fail(error, "a sweep of \"%s\" would match every key", shape_text(owner->key));
        return NULL;
    }
    owner->field = sweep->field != NULL ? shape_compile(sweep->field, error) : NULL;
    if (sweep->field != NULL && owner->field == NULL)
        return NULL;
    owner->sweep = sweep_copy(sweep);
    gather_spares(owner, mappings);
    return g_steal_pointer(&owner);
}

KeyOwner *key_owner_of_template(const Mapping *mapping, size_t key, const TableMatch *table,
                                const Column *const *columns, const GPtrArray *mappings)
{
    g_autoptr(Pb__Sweep) all = mapping_sweep(mapping, key, table, NULL, columns, "");
    return key_owner_new(all, mappings, NULL);
}

void key_owner_free(KeyOwner *owner)
{
    if (owner == NULL)
        return;
    sweep_free(owner->sweep);
    shape_free(owner->key);
    shape_free(owner->field);
    g_ptr_array_unref(owner->spares);
    g_free(owner);
}

bool key_owner_owns(const KeyOwner *owner, Bytes key)
{
    if (!shape_fits(owner->key, key) || mapping_spares(NULL, key))
        return false;
    for (unsigned i = 0; i < owner->spares->len; i++)
        if (glob_match(bytes_of_text(owner->spares->pdata[i]), key))
            return false;
    return true;
}

bool key_owner_could_have(const KeyOwner *owner, Bytes key)
{
    return shape_fits(owner->key, key) && !mapping_spares(owner->mapping, key);
}

bool key_owner_covers(const KeyOwner *broad, const KeyOwner *narrow)
{
    if (strcmp(broad->sweep->mapping, narrow->sweep->mapping) != 0 ||
        (broad->field == NULL) != (narrow->field == NULL))
        return false;
    for (unsigned i = 0; i < broad->spares->len; i++)
        if (!g_ptr_array_find(narrow->spares, broad->spares->pdata[i], NULL))
            return false;
    return shape_covers(broad->key, narrow->key) &&
           (broad->field == NULL || shape_covers(broad->field, narrow->field));
}
