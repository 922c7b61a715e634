#include "cachetail/mapping/owner.h"

#include "cachetail/base/error.h"
#include "cachetail/mapping/sweep.h"
#include "spares.h"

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

static const Mapping *find_mapping(const GPtrArray *mappings, const char *name)
{
    for (unsigned i = 0; i < mappings->len; i++)
        if (g_str_equal(((const Mapping *)mappings->pdata[i])->name, name))
            return mappings->pdata[i];
    return NULL;
}

/* Whether the sweep is from before its mapping had `members`, and would delete the sets. */
static bool predates_members(const KeyOwner *owner)
{
    const Mapping *mapping = owner->mapping;
    if (mapping == NULL || mapping->members == NULL || owner->sweep->members != NULL ||
        owner->field != NULL)
        return false;
    for (size_t key = 0; key < mapping->key_count; key++) {
        g_autoptr(Pb__Sweep) all = mapping_sweep(mapping, key, NULL, NULL, NULL, "");
        Pb__Shape unsparing = *all->key;
        unsparing.n_spare = 0;
        g_autoptr(Shape) sets = shape_compile(&unsparing, NULL);
        if (sets != NULL && shape_covers(sets, owner->key))
            return true;
    }
    return false;
}

static Shape *compile(const KeyOwner *owner, Pb__Shape *message, GError **error)
{
    return owner->is_borrowed ? shape_borrow(message, error) : shape_compile(message, error);
}

static KeyOwner *make_owner(Pb__Sweep *sweep, bool borrows, const GPtrArray *mappings,
                            GError **error)
{
    g_autoptr(KeyOwner) owner = g_new0(KeyOwner, 1);
    owner->is_borrowed = borrows;
    owner->key = compile(owner, sweep->key, error);
    if (owner->key == NULL)
        return NULL;
    if (fits_any_text(sweep->key)) {
        g_autoptr(Shape) shown = shape_compile(sweep->key, NULL);
        error_fail(error, "a sweep of \"%s\" would match every key", shape_text(shown));
        return NULL;
    }
    owner->field = sweep->field != NULL ? compile(owner, sweep->field, error) : NULL;
    if (sweep->field != NULL && owner->field == NULL)
        return NULL;
    owner->sweep = borrows ? sweep : sweep_copy(sweep);
    owner->mapping = find_mapping(mappings, sweep->mapping);
    owner->spares = spares_gather(sweep->key, sweep->mapping, mappings);
    if (predates_members(owner))
        owner->sweep->members = members_copy(owner->mapping->members);
    if (owner->sweep->members == NULL)
        return g_steal_pointer(&owner);
    if (owner->field != NULL)
        error_fail(error, "a sweep is of both fields and members");
    else
        owner->members = member_owner_new(owner->sweep->members, sweep->mapping, mappings, error);
    if (owner->members == NULL)
        return NULL;
    return g_steal_pointer(&owner);
}

KeyOwner *key_owner_new(const Pb__Sweep *sweep, const GPtrArray *mappings, GError **error)
{
    return make_owner((Pb__Sweep *)sweep, false, mappings, error);
}

KeyOwner *key_owner_borrow(Pb__Sweep *sweep, const GPtrArray *mappings, GError **error)
{
    return make_owner(sweep, true, mappings, error);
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
    if (!owner->is_borrowed)
        sweep_free(owner->sweep);
    shape_free(owner->key);
    shape_free(owner->field);
    member_owner_free(owner->members);
    g_clear_pointer(&owner->spares, g_ptr_array_unref);
    g_free(owner);
}

bool key_owner_owns(const KeyOwner *owner, Bytes key)
{
    return shape_fits(owner->key, key) && !spares_hold(owner->spares, key);
}

bool key_owner_could_have(const KeyOwner *owner, Bytes key)
{
    return shape_fits(owner->key, key) && !mapping_spares(owner->mapping, key);
}

bool key_owner_covers(const KeyOwner *broad, const KeyOwner *narrow)
{
    if (strcmp(broad->sweep->mapping, narrow->sweep->mapping) != 0 ||
        (broad->field == NULL) != (narrow->field == NULL) ||
        !members_equal(broad->sweep->members, narrow->sweep->members))
        return false;
    for (unsigned i = 0; i < broad->spares->len; i++)
        if (!g_ptr_array_find(narrow->spares, broad->spares->pdata[i], NULL))
            return false;
    return shape_covers(broad->key, narrow->key) &&
           (broad->field == NULL || shape_covers(broad->field, narrow->field));
}
