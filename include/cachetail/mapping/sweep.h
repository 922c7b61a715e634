/* Sweep messages as values. Those from mapping_sweep() and sweep_copy() go to sweep_free(). */
#pragma once

#include "cachetail/base/bytes.h"
#include "record.pb-c.h"

Pb__Sweep *sweep_copy(const Pb__Sweep *sweep);
void sweep_free(Pb__Sweep *sweep);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pb__Sweep, sweep_free)

/* By mapping, key, field, members and check; the reason does not count. They suit a GHashTable. */
gboolean sweep_equal(gconstpointer a, gconstpointer b);
guint sweep_hash(gconstpointer sweep);

/* For people, and safe to print: the key's shape, and the field's. The caller frees it. */
char *sweep_text(const Pb__Sweep *sweep);

/* The shape's literals, with `filler` for each unknown part. */
GString *shape_fill_in(const Pb__Shape *shape, Bytes filler);
