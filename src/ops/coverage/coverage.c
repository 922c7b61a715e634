#include "cachetail/ops/coverage.h"

#include "cachetail/mapping/glob.h"
#include "cachetail/mysql/catalog.h"
#include "claims.h"

#include <inttypes.h>
#include <math.h>

#define MOST_STRAYS 300000 /* that are held before large families are thinned out */
#define MOST_STRAY_BYTES ((size_t)64 * 1024 * 1024)
#define SETS_READ 100 /* of each template with `members` */
#define MOST_EXAMPLES 500
#define FEWEST_ASKED 20  /* of a line's examples, for their types */
#define MOST_ASKED 10000 /* of all lines together, unless that leaves too few for each */

typedef struct {
    const Config *config;
    Coverage *coverage;
    const KeyClaims *claims;
    CoverageLine **lines; /* for each claim, and then for each glob of `unmapped`; or NULL */
    KeySet names;         /* of the tables */
    GArray *weights;      /* of uint64_t: how many scanned keys each stray stands for */
    GHashTable *tagged;   /* for the number of a stray, the Mapping whose set names it */
    size_t kept;          /* strays, after the last thinning */
    size_t kept_bytes;
} Survey;

static void line_free(void *data)
{
    CoverageLine *line = data;
    g_array_unref(line->examples);
    g_free(line->shape);
    g_free(line);
}

static CoverageLine *add_line(Coverage *coverage, CoverageLine line)
{
    line.examples = g_array_new(FALSE, FALSE, sizeof(Bytes));
    g_ptr_array_add(coverage->lines, g_memdup2(&line, sizeof line));
    return coverage->lines->pdata[coverage->lines->len - 1];
}

/* ---- Keys that nothing covers ---- */

static uint64_t weigh(const Survey *survey, const Family *family)
{
    uint64_t weight = 0;
    for (unsigned i = 0; i < family->members->len; i++)
        weight +=
            g_array_index(survey->weights, uint64_t, g_array_index(family->members, unsigned, i));
    return weight;
}

/* Keeps all of the small families, and the same number of keys of each large one. */
static void thin_out(Survey *survey)
{
    KeySet all = survey->coverage->strays, kept = {0};
    g_autoptr(GPtrArray) families = families_group(&all, &survey->names);
    GArray *weights = g_array_new(FALSE, TRUE, sizeof(uint64_t));
    size_t quota = MAX(all.count / 8 / families->len, FEWEST_ASKED);
    for (unsigned i = 0; i < families->len; i++) {
        const Family *family = families->pdata[i];
        uint64_t weight = weigh(survey, family);
        for (size_t left = MIN(quota, family->members->len); left > 0; left--) {
            uint64_t share = weight / left;
            weight -= share;
            key_set_add(&kept,
                        key_set_at(&all, g_array_index(family->members, unsigned, left - 1)));
            g_array_append_val(weights, share);
        }
    }
    key_set_clear(&all);
    g_array_unref(survey->weights);
    survey->weights = weights;
    survey->coverage->strays = kept;
    survey->kept = kept.count;
    survey->kept_bytes = key_set_text_size(&kept);
}

static void take_stray(Survey *survey, Bytes key)
{
    KeySet *strays = &survey->coverage->strays;
    key_set_add(strays, bytes_of(key.data, MIN(key.len, LONGEST_KEY)));
    if (strays->count > survey->weights->len)
        g_array_append_vals(survey->weights, &(uint64_t){1}, 1);
    if (strays->count > MAX(MOST_STRAYS, 2 * survey->kept) ||
        key_set_text_size(strays) > MAX(MOST_STRAY_BYTES, 2 * survey->kept_bytes))
        thin_out(survey);
}

/* A family is a mapping's if its sets name one of the keys. */
static void add_family(Survey *survey, const Family *family)
{
    CoverageLine *line = add_line(
        survey->coverage, (CoverageLine){g_strdup(family->shape), .seen = weigh(survey, family)});
    for (unsigned i = 0; i < family->members->len; i++) {
        unsigned number = g_array_index(family->members, unsigned, i);
        Bytes key = key_set_at(&survey->coverage->strays, number);
        if (i < MOST_EXAMPLES)
            g_array_append_val(line->examples, key);
        if (line->mapping == NULL)
            line->mapping = g_hash_table_lookup(survey->tagged, GUINT_TO_POINTER(number));
    }
    line->family = line->mapping == NULL ? family : NULL;
    survey->coverage->uncovered += line->mapping == NULL;
}

static void add_families(Survey *survey)
{
    GPtrArray *families = survey->coverage->families =
        families_group(&survey->coverage->strays, &survey->names);
    for (unsigned i = 0; i < families->len; i++)
        if (weigh(survey, families->pdata[i]) > 0)
            add_family(survey, families->pdata[i]);
}

/* ---- The scan ---- */

/* NULL if nothing covers the key. */
static CoverageLine *find_line(Survey *survey, Bytes key)
{
    const KeyClaim *claim = key_claims_find(survey->claims, key);
    if (claim != NULL) {
        CoverageLine **line = &survey->lines[claim->number];
        if (*line == NULL)
            *line = add_line(survey->coverage,
                             (CoverageLine){g_strdup(claim->shape), .mapping = claim->mapping});
        return *line;
    }
    const GPtrArray *globs = survey->config->unmapped;
    for (unsigned i = 0; i < globs->len; i++) {
        Bytes glob = bytes_of_text(globs->pdata[i]);
        CoverageLine **line = &survey->lines[key_claims_count(survey->claims) + i];
        if (!glob_match(glob, key))
            continue;
        if (*line == NULL)
            *line = add_line(survey->coverage,
                             (CoverageLine){bytes_printable(glob), .listed = globs->pdata[i]});
        return *line;
    }
    return NULL;
}

static void take_key(Bytes key, void *data)
{
    Survey *survey = data;
    if (mapping_spares(NULL, key))
        return;
    CoverageLine *line = find_line(survey, key);
    if (line == NULL) {
        take_stray(survey, key);
    } else if (line->seen++ < MOST_EXAMPLES && key.len <= LONGEST_KEY) {
        key = bytes_keep(survey->coverage->texts, key);
        g_array_append_val(line->examples, key);
    }
}

/* ---- Keys that mapped tag sets name ---- */

/* Adds some of them to the strays, with no weight, and notes the mapping for each. */
static bool add_members(Survey *survey, const CoverageLine *sets, CacheReader *cache,
                        GError **error)
{
    g_autoptr(MemberOwner) owner = member_owner_new(sets->mapping->members, sets->mapping->name,
                                                    survey->config->mappings, NULL);
    const Bytes *keys = (const Bytes *)(void *)sets->examples->data;
    g_autoptr(GString) key = g_string_new(NULL);
    for (size_t stride = 1; owner != NULL && stride <= 2; stride++) {
        g_autoptr(GPtrArray) pages =
            cache_reader_ask(cache, stride == 1 ? "SSCAN %b 0 COUNT 50" : "ZSCAN %b 0 COUNT 50",
                             keys, MIN(sets->examples->len, SETS_READ), error);
        if (pages == NULL)
            return false;
        for (unsigned i = 0; i < pages->len; i++) {
            const redisReply *page = pages->pdata[i];
            for (size_t j = 0; j < redis_count_scanned(page); j += stride) {
                const redisReply *member = page->element[1]->element[j];
                if (!member_owner_spell(owner, keys[i], bytes_of(member->str, member->len), key) ||
                    key->len > LONGEST_KEY)
                    continue;
                size_t number = key_set_add(&survey->coverage->strays, bytes_of_string(key));
                g_array_set_size(survey->weights, (unsigned)survey->coverage->strays.count);
                g_hash_table_insert(survey->tagged, GSIZE_TO_POINTER(number),
                                    (void *)sets->mapping);
            }
        }
    }
    return true;
}

static int rank(const CoverageLine *line)
{
    return line->mapping != NULL ? 1 : line->listed != NULL ? 2 : 0;
}

static int compare_lines(const void *a, const void *b)
{
    const CoverageLine *first = *(CoverageLine *const *)a, *second = *(CoverageLine *const *)b;
    if (rank(first) != rank(second))
        return rank(first) - rank(second);
    if (first->seen != second->seen)
        return first->seen > second->seen ? -1 : 1;
    return strcmp(first->shape, second->shape);
}

Coverage *coverage_survey(const Config *config, Server *source, Schema *known, CacheReader *cache,
                          uint64_t sample, GError **error)
{
    g_autoptr(Coverage) coverage = g_new(Coverage, 1);
    *coverage =
        (Coverage){g_ptr_array_new_with_free_func(line_free), .tables = catalog_list(source, error),
                   .texts = g_string_chunk_new(4096)};
    g_autoptr(KeyClaims) claims =
        coverage->tables != NULL ? key_claims_read(config, source, known, coverage->tables, error)
                                 : NULL;
    if (claims == NULL)
        return NULL;
    g_autofree CoverageLine **lines =
        g_new0(CoverageLine *, key_claims_count(claims) + config->unmapped->len);
    g_autoptr(GHashTable) tagged = g_hash_table_new(NULL, NULL);
    Survey survey = {config,           coverage,
                     claims,           lines,
                     .tagged = tagged, .weights = g_array_new(FALSE, TRUE, sizeof(uint64_t))};
    for (unsigned i = 0; i < coverage->tables->len; i++) {
        const TableName *table = coverage->tables->pdata[i];
        if (!g_str_equal(table->database, "mysql"))
            words_add_table(&survey.names, table->name);
    }
    ScanExtent extent;
    bool is_done = cache_reader_scan(cache, sample, take_key, &survey, &extent, error);
    for (unsigned i = 0; is_done && coverage->strays.count > 0 && i < coverage->lines->len; i++) {
        const CoverageLine *line = coverage->lines->pdata[i];
        if (line->mapping != NULL && line->mapping->members != NULL)
            is_done = add_members(&survey, line, cache, error);
    }
    if (is_done)
        add_families(&survey);
    g_ptr_array_sort(coverage->lines, compare_lines);
    coverage->seen = extent.seen;
    coverage->total = extent.total;
    coverage->is_whole = extent.is_whole;
    key_set_clear(&survey.names);
    g_array_unref(survey.weights);
    return is_done ? g_steal_pointer(&coverage) : NULL;
}

void coverage_free(Coverage *coverage)
{
    if (coverage == NULL)
        return;
    g_ptr_array_unref(coverage->lines);
    g_clear_pointer(&coverage->families, g_ptr_array_unref);
    g_clear_pointer(&coverage->tables, g_ptr_array_unref);
    key_set_clear(&coverage->strays);
    g_string_chunk_free(coverage->texts);
    g_free(coverage);
}

/* ---- Types, TTLs and sizes ---- */

static bool describe_line(CoverageLine *line, size_t most, CacheReader *cache, GError **error)
{
    const Bytes *keys = (const Bytes *)(void *)line->examples->data;
    size_t count = MIN(line->examples->len, most), existing = 0, lasting = 0;
    g_autoptr(GPtrArray) types = cache_reader_ask(cache, "TYPE %b", keys, count, error);
    g_autoptr(GPtrArray) ttls =
        types != NULL ? cache_reader_ask(cache, "PTTL %b", keys, count, error) : NULL;
    if (ttls == NULL)
        return false;
    g_autoptr(GHashTable) counts = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0, commonest = 0; i < count; i++) {
        const redisReply *type = types->pdata[i], *ttl = ttls->pdata[i];
        if (type == NULL || type->str == NULL || g_str_equal(type->str, "none") || ttl == NULL)
            continue;
        existing++;
        lasting += ttl->integer == -1;
        size_t alike = GPOINTER_TO_SIZE(g_hash_table_lookup(counts, type->str)) + 1;
        g_hash_table_insert(counts, type->str, GSIZE_TO_POINTER(alike));
        line->type = alike > commonest ? g_intern_string(type->str) : line->type;
        commonest = MAX(commonest, alike);
    }
    line->without_ttl = (double)lasting / (double)MAX(existing, 1);
    return true;
}

bool coverage_describe(Coverage *coverage, CacheReader *cache, GError **error)
{
    for (unsigned i = 0; i < coverage->lines->len; i++)
        if (!describe_line(coverage->lines->pdata[i],
                           MAX(MOST_ASKED / coverage->lines->len, FEWEST_ASKED), cache, error))
            return false;
    return true;
}

uint64_t coverage_estimate(const Coverage *coverage, double seen)
{
    if (!coverage->is_whole && coverage->total > coverage->seen)
        seen *= (double)coverage->total / (double)MAX(coverage->seen, 1);
    return (uint64_t)llround(seen);
}

static char *write_count(uint64_t count)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%" PRIu64, count);
    for (gssize at = (gssize)text->len - 3; at > 0; at -= 3)
        g_string_insert_c(text, at, ',');
    return g_string_free(text, FALSE);
}

char *coverage_describe_sample(const Coverage *coverage)
{
    g_autofree char *seen = write_count(coverage->seen), *total = write_count(coverage->total);
    if (coverage->is_whole)
        return g_strdup_printf(coverage->seen == 1 ? "the only key" : "all %s keys", seen);
    return g_strdup_printf("%s of %s keys", seen,
                           coverage->total > 0 ? total : "an unknown number of");
}

char *coverage_describe_size(const Coverage *coverage, const CoverageLine *line)
{
    uint64_t keys = coverage_estimate(coverage, (double)line->seen), unit = 1;
    bool is_estimate = keys != line->seen;
    while (is_estimate && keys / unit >= 100)
        unit *= 10;
    g_autofree char *count = write_count((keys + unit / 2) / unit * unit);
    const char *hedge = coverage->is_whole ? "" : coverage->total > 0 ? "about " : "at least ";
    return g_strdup_printf("%s%s key%s", hedge, count, keys == 1 ? "" : "s");
}
