#include "sweep_target.h"

#include "cachetail/base/error.h"
#include "cachetail/mapping/glob.h"
#include "cachetail/mapping/mapping.h"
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
static void gather_spares(SweepTarget *target, const Config *config)
{
    g_autoptr(GString) keys = outline(target->sweep->key);
    for (unsigned i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        bool own = strcmp(mapping->name, target->sweep->mapping) == 0;
        for (char **glob = mapping->spare; glob != NULL && *glob != NULL; glob++)
            if (own || !glob_match(bytes_of_text(*glob), bytes_of_string(keys)))
                g_ptr_array_add(target->spares, *glob);
    }
}

SweepTarget *sweep_target_new(const Pb__Sweep *sweep, const Config *config, GError **error)
{
    g_autoptr(SweepTarget) target = g_atomic_rc_box_new0(SweepTarget);
    target->spares = g_ptr_array_new();
    target->key = shape_compile(sweep->key, error);
    if (target->key == NULL)
        return NULL;
    if (fits_any_text(sweep->key)) {
        error_fail(error, "a sweep of \"%s\" would match every key", shape_text(target->key));
        return NULL;
    }
    if (sweep->field != NULL) {
        target->field = shape_compile(sweep->field, error);
        if (target->field == NULL)
            return NULL;
    }
    target->sweep = sweep_copy(sweep);
    gather_spares(target, config);
    return g_steal_pointer(&target);
}

SweepTarget *sweep_target_ref(SweepTarget *target)
{
    return g_atomic_rc_box_acquire(target);
}

static void target_clear(void *data)
{
    SweepTarget *target = data;
    sweep_free(target->sweep);
    shape_free(target->key);
    shape_free(target->field);
    g_ptr_array_unref(target->spares);
}

void sweep_target_unref(SweepTarget *target)
{
    g_atomic_rc_box_release_full(target, target_clear);
}

bool sweep_target_owns(const SweepTarget *target, Bytes key)
{
    if (!shape_fits(target->key, key) || mapping_spares(NULL, key))
        return false;
    for (unsigned i = 0; i < target->spares->len; i++)
        if (glob_match(bytes_of_text(target->spares->pdata[i]), key))
            return false;
    return true;
}

bool sweep_target_covers(const SweepTarget *broad, const SweepTarget *narrow)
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
