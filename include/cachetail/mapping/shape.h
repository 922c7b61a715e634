/* A key with unknown parts, compiled for matching. Immutable, so threads may share it. */
#pragma once

#include "cachetail/base/bytes.h"
#include "record.pb-c.h"

typedef struct Shape Shape;

/* `message` may come from anywhere, and is copied. Fails if it is NULL, malformed, past the limits
 * or from a later release. */
Shape *shape_compile(const Pb__Shape *message, GError **error);

/* Quicker, for a shape that is used once. It has no glob or text, and `message` must outlive it. */
Shape *shape_borrow(Pb__Shape *message, GError **error);
void shape_free(Shape *shape);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Shape, shape_free)

/* In time linear in the key. A shape carries the `spare` globs that its mapping had; before
 * deleting a key, also ask mapping_spares(), which knows today's, and our own keys. */
bool shape_fits(const Shape *shape, Bytes key);

/* True only if every key that fits `narrow` fits `broad`. May miss some such pairs. */
bool shape_covers(const Shape *broad, const Shape *narrow);

/* What every key that fits starts with. These three results live as long as the shape. */
Bytes shape_prefix(const Shape *shape);

/* For SCAN's MATCH, escaped. It matches every key that fits, and others. */
Bytes shape_glob(const Shape *shape);

/* For people, and safe to print: "user:<integer>:page:<any>". */
const char *shape_text(const Shape *shape);

/* Whether it has no unknown part, so that shape_prefix() is the only key that can fit. */
bool shape_is_exact(const Shape *shape);
