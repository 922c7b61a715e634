/* Other processes and releases have stored these texts, so not a byte of any may change. */
#include "cachetail/mapping/fingerprint.h"

#include "cachetail/base/message.h"
#include "cachetail/mapping/content.h"
#include "segment.h"

#include <inttypes.h>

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

/* ---- Definitions ---- */

/* Takes the text. */
static void add_text(char ***texts, size_t *count, char *text)
{
    *texts = g_renew(char *, *texts, *count + 1);
    (*texts)[(*count)++] = text;
}

static char *spell_skeleton(const Template *template)
{
    GString *out = g_string_new(NULL);
    for (const Segment *at = template->segments; at < template->segments + template->count; at++)
        bytes_append(out, at->kind == SEGMENT_LITERAL ? bytes_of_string(at->literal)
                                                      : bytes_of_text("\n"));
    /* It is stored as text, which a zero would end. No template can hold a tab as it is. */
    for (size_t i = 0; i < out->len; i++)
        if (out->str[i] == '\0')
            out->str[i] = '\t';
    return g_string_free(out, FALSE);
}

static char *spell_placeholders(const Template *template)
{
    GString *out = g_string_new(NULL);
    for (const Segment *at = template->segments; at < template->segments + template->count; at++) {
        if (at->kind == SEGMENT_LITERAL)
            continue;
        g_autofree char *source = at->kind == SEGMENT_COLUMN ? g_utf8_strdown(at->column, -1)
                                                             : g_strdup_printf("%zu", at->index);
        g_string_append_printf(out, "\n%d %s", at->kind, source);
        for (const Filter *filter = at->filters; filter < at->filters + at->filter_count; filter++)
            g_string_append_printf(out, "\t%d\t%s\t%s", filter->kind,
                                   filter->from != NULL ? filter->from : "",
                                   filter->to != NULL ? filter->to : "");
        if (at->composed != NULL) {
            g_autofree char *skeleton = spell_skeleton(at->composed);
            g_autofree char *placeholders = spell_placeholders(at->composed);
            g_string_append_printf(out, "\t(%s)(%s)", skeleton, placeholders);
        }
    }
    return g_string_free(out, FALSE);
}

/* Without `spare`, which has rules of its own. */
static char *spell_members(const Pb__Members *members)
{
    Pb__Members unsparing = *members;
    Pb__Shape key = *members->key;
    key.n_spare = 0;
    unsparing.key = &key;
    g_autoptr(GBytes) packed = message_pack(&unsparing.base);
    return g_compute_checksum_for_bytes(G_CHECKSUM_MD5, packed);
}

/* Its tokens, however they were laid out. */
static char *spell_statement(const UserStatement *statement)
{
    GString *out = g_string_new(NULL);
    for (size_t i = 0; statement != NULL && i < statement->token_count; i++)
        bytes_append(g_string_append_c(out, ' '), statement->tokens[i].text);
    return g_string_free(out, FALSE);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void sort_texts(char **texts, size_t count)
{
    if (count > 0)
        qsort(texts, count, sizeof *texts, compare_texts);
}

static void define_conditions(Pb__Definition *definition, const Mapping *mapping)
{
    for (char **name = mapping->watch; name != NULL && *name != NULL; name++)
        add_text(&definition->watch, &definition->n_watch, g_utf8_strdown(*name, -1));
    for (char **glob = mapping->spare; glob != NULL && *glob != NULL; glob++)
        add_text(&definition->spare, &definition->n_spare, g_strdup(*glob));
    for (size_t input = 0; input < mapping->input_count; input++) {
        g_autofree char *column = g_utf8_strdown(mapping->inputs[input].name, -1);
        bool is_number = false;
        const char *value = NULL;
        for (size_t n = 0; (value = mapping_when_value(mapping, input, n, &is_number)) != NULL; n++)
            add_text(&definition->when, &definition->n_when,
                     g_strconcat(column, is_number ? "\n#" : "\n'", value, NULL));
    }
    sort_texts(definition->watch, definition->n_watch);
    sort_texts(definition->spare, definition->n_spare);
    sort_texts(definition->when, definition->n_when);
}

/* `when` says which rows have a value, and so does the table, unless each key names its own. The
 * space in a `load` counts, since a server names a column after the text of its expression. */
static char *digest_value(const Mapping *mapping, const Pb__Definition *definition)
{
    const Content *content = mapping->content;
    const char *table = mapping_names_table(mapping) ? "" : definition->table;
    if (mapping->database != NULL)
        table = mapping->database;
    g_autofree char *where = spell_statement(content->where_select);
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "%d\n%s\n%s", content->format, table, where);
    for (char **field = content->fields; field != NULL && *field != NULL; field++)
        g_string_append_printf(text, "\nfield %s", *field);
    for (size_t i = 0; content->load != NULL && i <= content->load->count; i++)
        g_string_append_printf(text, "\nload %s{%s}", content->load->sql[i],
                               i < content->load->count ? content->load->columns[i] : "");
    for (size_t i = 0; i < definition->n_when; i++)
        g_string_append_printf(text, "\nwhen %s", definition->when[i]);
    return g_compute_checksum_for_string(G_CHECKSUM_MD5, text->str, -1);
}

Pb__Definition *mapping_define(const Mapping *mapping)
{
    Pb__Definition *definition = g_new(Pb__Definition, 1);
    pb__definition__init(definition);
    definition->name = g_strdup(mapping->name);
    definition->table = g_strdup(mapping->table->text);
    for (size_t i = 0; i < mapping->key_count; i++) {
        add_text(&definition->skeletons, &definition->n_skeletons,
                 spell_skeleton(mapping->keys[i]));
        add_text(&definition->placeholders, &definition->n_placeholders,
                 spell_placeholders(mapping->keys[i]));
    }
    if (mapping->field != NULL)
        definition->field = g_strdup(mapping->field->text);
    if (mapping->members != NULL)
        definition->members = spell_members(mapping->members);
    definition->keys_from = spell_statement(mapping->keys_from);
    if (mapping_query(mapping) != NULL) {
        g_autofree char *select = spell_statement(mapping_query(mapping));
        definition->query = g_strconcat(select, "\n", mapping->database, NULL);
    }
    define_conditions(definition, mapping);
    definition->feeds = mapping->feeds->len > 0;
    if (mapping->content != NULL)
        definition->value = digest_value(mapping, definition);
    definition->bloom = bloom_is_on(mapping);
    return definition;
}

void definition_free(void *definition)
{
    pb__definition__free_unpacked(definition, NULL);
}

/* ---- Comparing definitions ---- */

/* Whether each of `some` is in `all`, which is sorted. */
static bool are_among(char *const *some, size_t count, char *const *all, size_t total)
{
    for (size_t i = 0; i < count; i++)
        if (total == 0 || bsearch(&some[i], all, total, sizeof *all, compare_texts) == NULL)
            return false;
    return true;
}

static bool watches_no_more(const Pb__Definition *was, const Pb__Definition *is)
{
    if (was->n_watch == 0)
        return true;
    return is->n_watch > 0 && (was->feeds || !is->feeds) &&
           are_among(is->watch, is->n_watch, was->watch, was->n_watch);
}

/* Each column that `was` had a condition on still has one, and allows no value that it did not. */
static bool selects_no_more(const Pb__Definition *was, const Pb__Definition *is)
{
    for (size_t i = 0; i < was->n_when; i++) {
        size_t column_len = strcspn(was->when[i], "\n") + 1;
        if (i > 0 && strncmp(was->when[i - 1], was->when[i], column_len) == 0)
            continue;
        bool has_condition = false;
        for (size_t j = 0; j < is->n_when; j++) {
            if (strncmp(was->when[i], is->when[j], column_len) != 0)
                continue;
            if (!are_among(&is->when[j], 1, was->when, was->n_when))
                return false;
            has_condition = true;
        }
        if (!has_condition)
            return false;
    }
    return true;
}

static bool has_template(const Pb__Definition *was, const Pb__Definition *is, size_t key)
{
    bool has_key = false;
    for (size_t i = 0; i < MIN(was->n_skeletons, was->n_placeholders); i++)
        has_key |= g_str_equal(was->skeletons[i], is->skeletons[key]) &&
                   g_str_equal(was->placeholders[i], is->placeholders[key]);
    return has_key;
}

bool definition_owns_as(const Pb__Definition *was, const Pb__Definition *is, size_t key)
{
    return g_str_equal(was->table, is->table) && has_template(was, is, key) &&
           g_str_equal(was->field, is->field) && g_str_equal(was->members, is->members) &&
           are_among(was->spare, was->n_spare, is->spare, is->n_spare);
}

bool definition_covers(const Pb__Definition *was, const Pb__Definition *is, size_t key)
{
    return key < is->n_placeholders && has_template(was, is, key) &&
           (*was->field == '\0' || g_str_equal(was->field, is->field)) &&
           g_str_equal(was->members, is->members) && g_str_equal(was->keys_from, is->keys_from) &&
           g_str_equal(was->query, is->query) && watches_no_more(was, is) &&
           selects_no_more(was, is) && are_among(was->spare, was->n_spare, is->spare, is->n_spare);
}

bool definition_has_skeleton(const Pb__Definition *definition, const char *skeleton)
{
    for (size_t i = 0; i < definition->n_skeletons; i++)
        if (g_str_equal(definition->skeletons[i], skeleton))
            return true;
    return false;
}

/* ---- Fingerprints ---- */

static uint64_t hash_definition(const Mapping *mapping)
{
    Pb__Definition *definition = mapping_define(mapping);
    Pb__Definition nameless = *definition;
    nameless.name = NULL;
    g_autoptr(GBytes) packed = message_pack(&nameless.base);
    g_autofree char *digest = g_compute_checksum_for_bytes(G_CHECKSUM_MD5, packed);
    definition_free(definition);
    return g_ascii_strtoull(digest + FINGERPRINT_LENGTH, NULL, 16);
}

/* A sum, so that the order of the mappings does not count. */
void mappings_take_fingerprints(GPtrArray *mappings)
{
    g_autofree uint64_t *sums = g_new0(uint64_t, mappings->len);
    for (unsigned i = 0; i < mappings->len; i++) {
        const Mapping *mapping = mappings->pdata[i];
        uint64_t hash = hash_definition(mapping);
        sums[i] += hash;
        for (unsigned fed = 0, place = 0; fed < mapping->feeds->len; fed++)
            if (g_ptr_array_find(mappings, mapping->feeds->pdata[fed], &place) && place != i)
                sums[place] += hash;
    }
    for (unsigned i = 0; i < mappings->len; i++) {
        Mapping *mapping = mappings->pdata[i];
        g_snprintf(mapping->fingerprint, sizeof mapping->fingerprint, "%016" PRIx64, sums[i]);
    }
}

const char *mapping_fingerprint(const Mapping *mapping)
{
    return mapping->fingerprint;
}
