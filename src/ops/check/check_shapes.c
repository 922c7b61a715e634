/* Templates that may miss the application's keys, or own keys that are not theirs. */
#include "cachetail/mapping/sweep.h"
#include "checker.h"

/* Whether the shape takes free text, and has no fixed word that sets its keys apart. */
static bool is_loose(const Pb__Shape *shape)
{
    bool takes_text = false;
    for (size_t i = 0; i < shape->n_parts; i++) {
        const Pb__Part *part = shape->parts[i];
        takes_text |= part->kind == PB__PART__KIND__TEXT || part->kind == PB__PART__KIND__BYTES ||
                      part->kind == PB__PART__KIND__ANY;
        for (size_t at = 0; part->kind == PB__PART__KIND__LITERAL && at < part->literal.len; at++)
            if (g_ascii_isalnum(part->literal.data[at]) || part->literal.data[at] >= 0x80)
                return false;
    }
    return takes_text;
}

static const Shape *shape_of(const CheckedMapping *checked, size_t key)
{
    return ((const MappedTable *)checked->shards->pdata[0])->shapes->pdata[key];
}

static bool takes_example(const Shape *shape, const CheckedMapping *checked, size_t key)
{
    return shape_fits(shape, bytes_of_block(checked->examples->pdata[key]));
}

static size_t count_separators(const Pb__Shape *shape)
{
    size_t count = 0;
    for (size_t i = 0; i < shape->n_parts; i++) {
        const Pb__Part *part = shape->parts[i];
        for (size_t at = 0; part->kind == PB__PART__KIND__LITERAL && at < part->literal.len; at++)
            count += strchr(":/|#{}", part->literal.data[at]) != NULL;
    }
    return count;
}

/* A spared key is never invalidated. So a glob is offered only if it has a part more than the
 * mapping's own keys have, as user:*:orders does. One such as user:a* would take in some of those.
 */
static const char *fix_for_overlap(const CheckedMapping *checked, size_t own,
                                   const CheckedMapping *other, size_t key)
{
    g_autoptr(Pb__Sweep) broad = mapping_sweep(checked->mapping, own, NULL, NULL, NULL, "");
    g_autoptr(Pb__Sweep) narrow = mapping_sweep(other->mapping, key, NULL, NULL, NULL, "");
    if (count_separators(narrow->key) <= count_separators(broad->key))
        return "give the keys of one of them another prefix";
    g_autofree char *quoted = config_quote(shape_glob(shape_of(other, key)));
    return report_text("if no row of its own can ever have such a key, add spare = [%s];", quoted);
}

static void check_covered(Checker *checker, const CheckedMapping *checked, size_t own,
                          const CheckedMapping *other)
{
    const Shape *broad = shape_of(checked, own);
    for (size_t key = 0; key < other->mapping->key_count; key++) {
        const Shape *narrow = shape_of(other, key);
        /* Two tables may well feed the very same keys. */
        if (!takes_example(broad, other, key) || takes_example(narrow, checked, own) ||
            shape_covers(narrow, broad))
            continue;
        const char *fix = fix_for_overlap(checked, own, other, key);
        Level level = other->mapping->members != NULL ? LEVEL_WRONG : LEVEL_WARNING;
        report_add(checker->report, FINDING(level, checked->subject, "overlap", fix),
                   "its shape %s covers %s of mapping \"%s\", so its sweeps evict those keys too",
                   shape_text(broad), shape_text(narrow), other->mapping->name);
    }
}

static void check_key(Checker *checker, const CheckedMapping *checked, const MappedTable *shard,
                      size_t key)
{
    const Mapping *mapping = checked->mapping;
    const Shape *shape = shard->shapes->pdata[key];
    g_autoptr(Pb__Sweep) all = mapping_sweep(mapping, key, &shard->match, NULL, shard->columns, "");
    if (is_loose(all->key))
        report_add(
            checker->report,
            FINDING(LEVEL_WARNING, checked->subject, "loose",
                    .fix = "put a fixed word in the key, or list all that is not this "
                           "mapping's in `spare`"),
            "its shape %s fits nearly any key, so a sweep would take sessions and queues too",
            shape_text(shape));
    bool deletes_keys = mapping->field == NULL && mapping->members == NULL;
    for (size_t i = 0; deletes_keys && i < checker->mapping_count; i++)
        if (checker->mappings[i].subject != checked->subject &&
            checker->mappings[i].shards->len > 0)
            check_covered(checker, checked, key, &checker->mappings[i]);
}

void check_shapes(Checker *checker)
{
    for (size_t i = 0; i < checker->mapping_count; i++) {
        const CheckedMapping *checked = &checker->mappings[i];
        for (size_t key = 0; checked->shards->len > 0 && key < checked->mapping->key_count; key++)
            check_key(checker, checked, checked->shards->pdata[0], key);
    }
}
