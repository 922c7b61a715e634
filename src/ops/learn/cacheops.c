/* django-cacheops lists in schemes:TABLE the columns that its queries compare, and keeps a key
 * conj:TABLE:a=1&b=2 for each combination of their values. docs/tags.md has the details. */
#include "../table_info.h"
#include "cachetail/config/starter.h"
#include "cachetail/mapping/glob.h"
#include "cachetail/ops/trial.h"
#include "learner.h"
#include "search.h"

#define MOST_PREFIXES 4
#define MOST_SCHEMES 90 /* a mapping may have 100 keys */

typedef struct {
    Bytes prefix;
    bool has_sets; /* and not stamps, as with CACHEOPS_INSIDEOUT */
} CacheopsSite;

/* A column whose spelling in Python is not certain is left open. */
static void append_placeholder(GString *key, const CacheopsSite *site, const TableOutline *table,
                               const char *field)
{
    int number = table_outline_find(table, field);
    const Column *type = number >= 0 ? table->columns[number].type : NULL;
    if (type == NULL || !(type->type == COLUMN_INTEGER || type->type == COLUMN_VARCHAR ||
                          type->type == COLUMN_DATE)) {
        g_string_append(key, "{*}");
        return;
    }
    g_autofree char *name = quote_unusual_name(type->name);
    g_string_append_printf(key, "{%s", name);
    if (g_str_equal(type->column_type, "tinyint(1)"))
        g_string_append(key, site->has_sets ? "|bool:true:false" : "|bool:True:False");
    if (table->columns[number].is_nullable)
        g_string_append(key, site->has_sets ? "|default:userdata: (nil)" : "|default:None");
    g_string_append_c(key, '}');
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* A NULL `scheme` is any. */
static char *write_key(const CacheopsSite *site, const TableOutline *table, const char *scheme)
{
    g_autoptr(GString) key = g_string_new(NULL);
    template_append_text(key, site->prefix);
    template_append_text(g_string_append(key, "conj:"), bytes_of_text(table->name));
    g_string_append(key, scheme != NULL ? ":" : ":{*}");
    g_auto(GStrv) fields = g_strsplit(scheme != NULL ? scheme : "", ",", 0);
    if (!site->has_sets)
        qsort(fields, g_strv_length(fields), sizeof *fields, compare_texts);
    for (char **field = fields; *field != NULL; field++) {
        template_append_text(g_string_append(key, field > fields ? "&" : ""),
                             bytes_of_text(*field));
        append_placeholder(g_string_append_c(key, '='), site, table, *field);
    }
    return config_quote(bytes_of_string(key));
}

static void propose_table(Learner *learner, const CacheopsSite *site, const TableOutline *table,
                          const redisReply *page)
{
    const redisReply *schemes = page->element[1];
    bool is_whole = g_strcmp0(page->element[0]->str, "0") == 0 && schemes->elements <= MOST_SCHEMES;
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < (is_whole ? schemes->elements : 1); i++)
        g_ptr_array_add(keys, write_key(site, table, is_whole ? schemes->element[i]->str : NULL));
    g_ptr_array_sort(keys, compare_texts);
    g_ptr_array_add(keys, NULL);
    g_autofree char *list = g_strjoinv(", ", (char **)keys->pdata);
    g_autofree char *name = search_name_tables(table, false),
                    *quoted = config_quote(bytes_of_text(name));
    g_autofree char *entry = g_strdup_printf("{ name = \"%s\"; table = %s;%s key = [%s]; }",
                                             name_mapping(learner->names, table->name), quoted,
                                             site->has_sets ? " members = \"{*}\";" : "", list);
    g_autoptr(Config) valid = config_of_mappings(entry);
    if (valid != NULL)
        learner_propose(learner, g_steal_pointer(&entry),
                        g_strdup_printf("django-cacheops lists %zu kind%s of query for the table; "
                                        "a new kind will need a new key",
                                        schemes->elements, schemes->elements == 1 ? "" : "s"),
                        NULL);
}

static void add_unmapped(Learner *learner, const CacheopsSite *site, const char *glob)
{
    GString *whole = g_string_new(NULL);
    glob_append_escaped(whole, site->prefix);
    g_ptr_array_add(learner->learning->unmapped,
                    g_string_free(g_string_append(whole, glob), FALSE));
}

static bool propose_site(Learner *learner, const CacheopsSite *site, GError **error)
{
    const TableReader *reader = learner_reader(learner, error);
    if (reader == NULL)
        return false;
    g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
    g_autofree Bytes *keys = g_new(Bytes, reader->tables->len);
    for (unsigned i = 0; i < reader->tables->len; i++) {
        g_autofree char *key =
            g_strdup_printf("%.*sschemes:%s", (int)site->prefix.len, site->prefix.data,
                            ((const TableOutline *)reader->tables->pdata[i])->name);
        keys[i] = bytes_of_text(g_string_chunk_insert(texts, key));
    }
    g_autoptr(GPtrArray) pages = cache_reader_ask(learner->setup->cache, "SSCAN %b 0 COUNT 1000",
                                                  keys, reader->tables->len, error);
    size_t before = learner->learning->proposals->len;
    for (unsigned i = 0; pages != NULL && i < pages->len; i++)
        if (redis_count_scanned(pages->pdata[i]) > 0)
            propose_table(learner, site, reader->tables->pdata[i], pages->pdata[i]);
    /* The cached results go with their conj keys. */
    for (const char *const *glob = (const char *[]){"schemes:*", "q:*", "as:*", NULL};
         *glob != NULL && learner->learning->proposals->len > before; glob++)
        add_unmapped(learner, site, *glob);
    return pages != NULL;
}

bool learn_cacheops(Learner *learner, GError **error)
{
    KeySet prefixes = {0};
    bool is_done = true;
    for (size_t i = 0;
         is_done && i < learner->coverage->uncovered && prefixes.count < MOST_PREFIXES; i++) {
        const CoverageLine *line = learner->coverage->lines->pdata[i];
        Bytes key = g_array_index(line->examples, Bytes, 0);
        const uint8_t *mark =
            key.len > 0 ? memmem(key.data, key.len, "conj:", strlen("conj:")) : NULL;
        if (mark == NULL || line->type == NULL)
            continue;
        CacheopsSite site = {bytes_of(key.data, (size_t)(mark - key.data)),
                             g_str_equal(line->type, "set")};
        size_t known = prefixes.count;
        is_done =
            key_set_add(&prefixes, site.prefix) < known || propose_site(learner, &site, error);
    }
    key_set_clear(&prefixes);
    return is_done;
}
