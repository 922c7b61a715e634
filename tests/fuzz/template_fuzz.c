/* The input is a text, a NUL, and a value. The text is tried as a template, a table pattern, a
 * SELECT and a glob, and the whole input as a stored shape. */
#include "cachetail/mapping/glob.h"
#include "cachetail/mapping/mapping.h"
#include "cachetail/mapping/shape.h"
#include "cachetail/mapping/sweep.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void expect_fit(const Pb__Shape *message, Bytes key)
{
    g_autoptr(Shape) shape = shape_compile(message, NULL);
    g_assert_true(shape_fits(shape, key));
    g_assert_true(glob_match(shape_glob(shape), key));
}

static void try_template(const char *text, Bytes value)
{
    g_autoptr(Mapping) mapping = mapping_new("m", table_pattern_parse("s.t_*", NULL), "f", 1);
    if (!mapping_add_key(mapping, text, NULL))
        return;
    TableMatch table;
    table_pattern_match(mapping->table, "s", "t_1", false, &table);
    Value values[MAX_INPUTS];
    for (size_t i = 0; i < MAX_INPUTS; i++)
        values[i] = (Value){i == 1 ? VALUE_NULL : VALUE_KNOWN, value};
    g_autoptr(GString) key = g_string_new(NULL);
    size_t len = 0;
    Rendered rendered = mapping_render(mapping, 0, &table, values, key, &len);
    g_autoptr(Pb__Sweep) sweep = mapping_sweep(mapping, 0, NULL, NULL, NULL, "fuzz");
    if (rendered == RENDERED_KEY && len <= 4096)
        expect_fit(sweep->key, bytes_of_string(key));
}

static void try_stored_shape(Bytes stored, Bytes key)
{
    Pb__Shape *message = pb__shape__unpack(NULL, stored.len, stored.data);
    g_autoptr(Shape) shape = shape_compile(message, NULL);
    if (shape && shape_fits(shape, key))
        g_assert_true(glob_match(shape_glob(shape), key));
    if (shape)
        g_assert_true(shape_covers(shape, shape));
    pb__shape__free_unpacked(message, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup(size > 0 ? (const char *)data : "", size);
    size_t used = MIN(strlen(text) + 1, size);
    Bytes value = bytes_of(data + used, size - used);
    try_template(text, value);
    try_stored_shape(bytes_of(data, size), value);
    try_stored_shape(bytes_of_text(text), value);
    glob_match(bytes_of_text(text), value);
    g_autoptr(TablePattern) pattern = table_pattern_parse(text, NULL);
    g_autofree char *name = g_strndup(value.len > 0 ? (const char *)value.data : "", value.len);
    if (pattern)
        table_pattern_match(pattern, name, name, size % 2, NULL);
    return 0;
}
