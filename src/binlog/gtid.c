#include "cachetail/binlog/gtid.h"

#include <inttypes.h>

#include "cachetail/base/bytes.h"
#include "cachetail/base/error.h"

#define MYSQL_NUMBER_MAX ((uint64_t)INT64_MAX - 1)

/* The numbers from `first` to last.number of one source: a uuid and tag, or a domain. A MariaDB
 * GTID stands for all before it, so its range starts at 0, and both flavors share the set logic. */
typedef struct {
    uint64_t first;
    Gtid last;
} GtidRange;

struct GtidSet {
    Flavor flavor;
    GArray *ranges;  /* sorted; no two overlap or touch */
    guint recent;    /* the range that gtid_set_add changed last: only a hint */
    GArray *writers; /* of GtidRange, in no order; or NULL */
};

static GtidRange *range_at(const GtidSet *set, guint index)
{
    return &g_array_index(set->ranges, GtidRange, index);
}

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int compare_sources(Flavor flavor, const Gtid *a, const Gtid *b)
{
    if (flavor == FLAVOR_MARIADB)
        return compare_numbers(a->domain, b->domain);
    int order = memcmp(a->uuid, b->uuid, sizeof a->uuid);
    return order != 0 ? order : strcmp(a->tag, b->tag);
}

static int compare_ranges(const void *left, const void *right, void *set)
{
    const GtidRange *a = left, *b = right;
    int order = compare_sources(((const GtidSet *)set)->flavor, &a->last, &b->last);
    return order != 0 ? order : compare_numbers(a->first, b->first);
}

/* Extends `range` over `later`, which sorts no earlier, if they overlap or touch. */
static bool absorb(Flavor flavor, GtidRange *range, const GtidRange *later)
{
    bool gap = later->first > range->last.number && later->first - range->last.number > 1;
    if (gap || compare_sources(flavor, &range->last, &later->last) != 0)
        return false;
    if (later->last.number > range->last.number)
        range->last = later->last;
    return true;
}

static void normalize(GtidSet *set)
{
    g_array_sort_with_data(set->ranges, compare_ranges, set);
    guint kept = 0;
    for (guint i = 0; i < set->ranges->len; i++)
        if (kept == 0 || !absorb(set->flavor, range_at(set, kept - 1), range_at(set, i)))
            *range_at(set, kept++) = *range_at(set, i);
    g_array_set_size(set->ranges, kept);
}

/* How many ranges sort no later than `range`. */
static guint count_up_to(const GtidSet *set, const GtidRange *range)
{
    guint low = 0, high = set->ranges->len, next = set->recent + 1;
    if (next <= high && compare_ranges(range_at(set, set->recent), range, (void *)set) <= 0) {
        low = next;
        if (next < high && compare_ranges(range_at(set, next), range, (void *)set) > 0)
            high = next;
    }
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (compare_ranges(range_at(set, middle), range, (void *)set) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

GtidSet *gtid_set_new(Flavor flavor)
{
    GtidSet *set = g_new0(GtidSet, 1);
    set->flavor = flavor;
    set->ranges = g_array_new(false, false, sizeof(GtidRange));
    return set;
}

GtidSet *gtid_set_copy(const GtidSet *set)
{
    GtidSet *copy = gtid_set_new(set->flavor);
    g_array_append_vals(copy->ranges, set->ranges->data, set->ranges->len);
    copy->writers = set->writers ? g_array_copy(set->writers) : NULL;
    return copy;
}

void gtid_set_free(GtidSet *set)
{
    if (!set)
        return;
    g_array_unref(set->ranges);
    g_clear_pointer(&set->writers, g_array_unref);
    g_free(set);
}

void gtid_set_clear(GtidSet *set)
{
    g_array_set_size(set->ranges, 0);
}

void gtid_set_add(GtidSet *set, const Gtid *gtid)
{
    bool mariadb = set->flavor == FLAVOR_MARIADB;
    if (!mariadb && (gtid->number == 0 || gtid->number > MYSQL_NUMBER_MAX))
        return;
    GtidRange added = {mariadb ? 0 : gtid->number, *gtid};
    guint at = count_up_to(set, &added);
    if (at > 0 && absorb(set->flavor, range_at(set, at - 1), &added))
        at--;
    else
        g_array_insert_val(set->ranges, at, added);
    if (mariadb) /* it replaces even a higher sequence, which absorb() would have kept */
        *range_at(set, at) = added;
    if (at + 1 < set->ranges->len && absorb(set->flavor, range_at(set, at), range_at(set, at + 1)))
        g_array_remove_index(set->ranges, at + 1);
    set->recent = at;
}

void gtid_set_union(GtidSet *into, const GtidSet *other)
{
    g_assert(into->flavor == other->flavor);
    if (into == other)
        return;
    g_array_append_vals(into->ranges, other->ranges->data, other->ranges->len);
    normalize(into);
}

/* The last GTID of the range in which `wanted` would start, or NULL. */
static const Gtid *find_last(const GtidSet *set, const GtidRange *wanted)
{
    guint count = count_up_to(set, wanted);
    const Gtid *last = count > 0 ? &range_at(set, count - 1)->last : NULL;
    return last && compare_sources(set->flavor, last, &wanted->last) == 0 ? last : NULL;
}

static bool contains_range(const GtidSet *set, const GtidRange *range)
{
    const Gtid *last = find_last(set, range), *wanted = &range->last;
    if (last && last->number > wanted->number)
        return true;
    if (last && last->number == wanted->number &&
        (set->flavor == FLAVOR_MYSQL || last->server == wanted->server))
        return true;
    for (guint i = 0; set->writers && i < set->writers->len; i++) {
        last = &g_array_index(set->writers, GtidRange, i).last;
        if (last->domain == wanted->domain && last->server == wanted->server &&
            last->number >= wanted->number)
            return true;
    }
    return false;
}

bool gtid_set_contains(const GtidSet *set, const GtidSet *subset)
{
    if (set->flavor != subset->flavor)
        return false;
    for (guint i = 0; i < subset->ranges->len; i++)
        if (!contains_range(set, range_at(subset, i)))
            return false;
    return true;
}

static void skip_spaces(const char **text)
{
    while (g_ascii_isspace(**text))
        ++*text;
}

static bool take_symbol(const char **text, char symbol)
{
    skip_spaces(text);
    if (**text != symbol)
        return false;
    ++*text;
    skip_spaces(text);
    return true;
}

static bool take_number(const char **text, uint64_t min, uint64_t max, uint64_t *number)
{
    const char *start = *text;
    for (*number = 0; g_ascii_isdigit(**text); ++*text)
        if (!g_uint64_checked_mul(number, *number, 10) ||
            !g_uint64_checked_add(number, *number, **text - '0'))
            return false;
    return *text > start && *number >= min && *number <= max;
}

static bool dash_before(size_t uuid_byte)
{
    return uuid_byte == 4 || uuid_byte == 6 || uuid_byte == 8 || uuid_byte == 10;
}

static bool take_uuid(const char **text, Gtid *gtid)
{
    for (size_t i = 0; i < sizeof gtid->uuid; i++, *text += 2) {
        if (dash_before(i) && !take_symbol(text, '-'))
            return false;
        if (!g_ascii_isxdigit((*text)[0]) || !g_ascii_isxdigit((*text)[1]))
            return false;
        gtid->uuid[i] = g_ascii_xdigit_value((*text)[0]) * 16 + g_ascii_xdigit_value((*text)[1]);
    }
    return true;
}

static bool take_tag(const char **text, Gtid *gtid)
{
    size_t len = 0;
    for (; g_ascii_isalnum(**text) || **text == '_'; ++*text) {
        if (len == GTID_TAG_MAX)
            return false;
        gtid->tag[len++] = g_ascii_tolower(**text);
    }
    gtid->tag[len] = '\0';
    return len > 0;
}

static bool take_mysql(const char **text, GtidSet *set)
{
    GtidRange range = {0};
    if (!take_uuid(text, &range.last))
        return false;
    while (take_symbol(text, ':')) {
        if (!g_ascii_isdigit(**text)) {
            if (!take_tag(text, &range.last))
                return false;
            continue;
        }
        if (!take_number(text, 1, MYSQL_NUMBER_MAX, &range.first))
            return false;
        range.last.number = range.first;
        if (take_symbol(text, '-') &&
            !take_number(text, range.first, MYSQL_NUMBER_MAX, &range.last.number))
            return false;
        g_array_append_val(set->ranges, range);
    }
    return true;
}

static bool take_mariadb(const char **text, GtidSet *set)
{
    uint64_t domain, server, number;
    if (!take_number(text, 0, UINT32_MAX, &domain) || !take_symbol(text, '-') ||
        !take_number(text, 0, UINT32_MAX, &server) || !take_symbol(text, '-') ||
        !take_number(text, 0, UINT64_MAX, &number))
        return false;
    GtidRange range = {.last = {.domain = domain, .server = server, .number = number}};
    g_array_append_val(set->ranges, range);
    return true;
}

/* Its ranges are as the text has them. */
static GtidSet *parse_ranges(Flavor flavor, const char *text, GError **error)
{
    GtidSet *set = gtid_set_new(flavor);
    bool mysql = flavor == FLAVOR_MYSQL;
    for (skip_spaces(&text); *text;) {
        const char *item = text;
        bool taken = mysql ? take_mysql(&text, set) : take_mariadb(&text, set);
        if (!taken || (!take_symbol(&text, ',') && *text)) {
            g_autofree char *found = bytes_printable(bytes_of(item, strnlen(item, 100)));
            error_fail(error, "found \"%s\" in a GTID set, but expected %s", found,
                       mysql ? "UUID[:TAG]:FIRST[-LAST]" : "DOMAIN-SERVER-SEQUENCE");
            gtid_set_free(set);
            return NULL;
        }
    }
    return set;
}

GtidSet *gtid_set_parse(Flavor flavor, const char *text, GError **error)
{
    GtidSet *set = parse_ranges(flavor, text, error);
    if (set)
        normalize(set);
    return set;
}

bool gtid_set_add_writers(GtidSet *set, const char *state, uint32_t self, GError **error)
{
    g_autoptr(GtidSet) writers = parse_ranges(FLAVOR_MARIADB, state, error);
    if (!set->writers)
        set->writers = g_array_new(false, false, sizeof(GtidRange));
    for (guint i = 0; writers && i < writers->ranges->len; i++) {
        const GtidRange *writer = range_at(writers, i);
        const Gtid *last = find_last(set, writer);
        if (!last || last->server != writer->last.server || last->server == self)
            g_array_append_vals(set->writers, writer, 1);
    }
    return writers != NULL;
}

static void format_mysql(GString *out, const GtidRange *range, const Gtid *before)
{
    const Gtid *last = &range->last;
    bool new_uuid = !before || memcmp(before->uuid, last->uuid, sizeof last->uuid) != 0;
    if (new_uuid && before)
        g_string_append_c(out, ',');
    for (size_t i = 0; new_uuid && i < sizeof last->uuid; i++)
        g_string_append_printf(out, "%s%02x", dash_before(i) ? "-" : "", last->uuid[i]);
    if (strcmp(last->tag, new_uuid ? "" : before->tag) != 0)
        g_string_append_printf(out, ":%s", last->tag);
    g_string_append_printf(out, ":%" PRIu64, range->first);
    if (last->number > range->first)
        g_string_append_printf(out, "-%" PRIu64, last->number);
}

char *gtid_set_format(const GtidSet *set)
{
    GString *out = g_string_new("");
    for (guint i = 0; i < set->ranges->len; i++) {
        const GtidRange *range = range_at(set, i);
        if (set->flavor == FLAVOR_MYSQL)
            format_mysql(out, range, i > 0 ? &range_at(set, i - 1)->last : NULL);
        else
            g_string_append_printf(out, "%s%" PRIu32 "-%" PRIu32 "-%" PRIu64, i > 0 ? "," : "",
                                   range->last.domain, range->last.server, range->last.number);
    }
    return g_string_free(out, false);
}

static void append_uint64(GString *out, uint64_t number)
{
    uint64_t little_endian = GUINT64_TO_LE(number);
    bytes_append(out, bytes_of(&little_endian, sizeof little_endian));
}

/* The index after the last range that shares its source with the one at `start`. */
static guint source_end(const GtidSet *set, guint start)
{
    return count_up_to(set, &(GtidRange){UINT64_MAX, range_at(set, start)->last});
}

void gtid_set_encode(const GtidSet *set, GString *out)
{
    g_assert(set->flavor == FLAVOR_MYSQL);
    uint64_t sources = 0;
    bool tagged = false;
    for (guint i = 0; i < set->ranges->len; i = source_end(set, i), sources++)
        tagged |= range_at(set, i)->last.tag[0] != '\0';
    /* The tagged format puts its number, 1, in the bytes at both ends of the count. */
    append_uint64(out, tagged ? UINT64_C(1) << 56 | sources << 8 | 1 : sources);

    for (guint i = 0; i < set->ranges->len;) {
        const Gtid *source = &range_at(set, i)->last;
        bytes_append(out, bytes_of(source->uuid, sizeof source->uuid));
        if (tagged) {
            /* A variable-length integer of one byte. */
            g_string_append_c(out, strlen(source->tag) * 2);
            g_string_append(out, source->tag);
        }
        guint end = source_end(set, i);
        append_uint64(out, end - i);
        for (; i < end; i++) {
            append_uint64(out, range_at(set, i)->first);
            append_uint64(out, range_at(set, i)->last.number + 1);
        }
    }
}
