/* In place of GLib's, which leaks its table on purpose each time that grows. A fuzzer makes up
 * enough names for that, and LeakSanitizer would report it. */
#include <glib.h>

const char *g_intern_string(const char *string)
{
    static GStringChunk *names;
    if (names == NULL)
        names = g_string_chunk_new(4096);
    return string != NULL ? g_string_chunk_insert_const(names, string) : NULL;
}
