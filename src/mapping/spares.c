#include "spares.h"

#include "cachetail/mapping/glob.h"
#include "cachetail/mapping/sweep.h"

/* Every mapping's globs count, with one exception. "user:{name}" may spare "user:*:orders" just
 * because those keys are another mapping's, and that one's sweeps must still remove them. */
GPtrArray *spares_gather(const Pb__Shape *keys, const char *own, const GPtrArray *mappings)
{
    GPtrArray *spares = g_ptr_array_new();
    g_autoptr(GString) all = shape_fill_in(keys, bytes_of("", 1)); /* no glob has that byte */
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
