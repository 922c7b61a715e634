#include "spares.h"

#include "cachetail/mapping/glob.h"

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
GPtrArray *spares_gather(const Pb__Shape *keys, const char *own, const GPtrArray *mappings)
{
    GPtrArray *spares = g_ptr_array_new();
    g_autoptr(GString) all = outline(keys);
    for (unsigned i = 0; i < mappings->len; i++) {
        const Mapping *mapping = mappings->pdata[i];
        for (char **glob = mapping->spare; glob != NULL && *glob != NULL; glob++)
            if (g_str_equal(mapping->name, own) ||
                !glob_match(bytes_of_text(*glob), bytes_of_string(all)))
                g_ptr_array_add(spares, *glob);
    }
    return spares;
}

bool spares_hold(const GPtrArray *spares, Bytes key)
{
    for (unsigned i = 0; i < spares->len; i++)
        if (glob_match(bytes_of_text(spares->pdata[i]), key))
            return true;
    return mapping_spares(NULL, key);
}
