/* Texts that change when a mapping is edited. Other processes and releases have stored them, so
 * not a byte of any may change. */
#include "cachetail/mapping/content.h"

static GString *append_keys(GString *out, const Mapping *mapping, const char *before_each)
{
    for (size_t i = 0; i < mapping->key_count; i++)
        g_string_append(g_string_append(out, before_each), template_text(mapping->keys[i]));
    return out;
}

char *mapping_outline(const Mapping *mapping)
{
    return g_string_free(append_keys(g_string_new(mapping->table->text), mapping, "\n"), false);
}

char *mapping_digest_keys(const Mapping *mapping)
{
    g_autoptr(GString) text = g_string_new("1\n"); /* the version of the Bloom filter's format */
    append_keys(g_string_append(text, mapping->table->text), mapping, "\nkey ");
    for (char **glob = mapping->spare; glob != NULL && *glob != NULL; glob++)
        g_string_append_printf(text, "\nspare %s", *glob);
    for (size_t input = 0; input < mapping->input_count; input++) {
        bool is_number = false;
        const char *value = NULL;
        for (size_t n = 0; (value = mapping_when_value(mapping, input, n, &is_number)) != NULL; n++)
            g_string_append_printf(text, "\nwhen %s %s", mapping->inputs[input].name, value);
    }
    return g_compute_checksum_for_string(G_CHECKSUM_MD5, text->str, -1);
}

char *mapping_digest_values(const Mapping *mapping)
{
    const Content *content = mapping->content;
    g_autofree char *fields = content->fields != NULL ? g_strjoinv("\n", content->fields) : NULL;
    g_autoptr(GString) text = g_string_new(fields != NULL ? fields : content->load->text);
    g_string_append_printf(text, "\n%d\n%s\n%s", content->format, mapping->table->text,
                           content->where != NULL ? content->where : "");
    append_keys(text, mapping, "\n");
    return g_compute_checksum_for_string(G_CHECKSUM_SHA1, text->str, -1);
}
