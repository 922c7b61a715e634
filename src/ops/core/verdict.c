#include "cachetail/ops/verdict.h"

#include "cachetail/mapping/glob.h"
#include "surplus.h"

#define ENOUGH_KEYS 3  /* or rows of a list, where the names do not agree */
#define ENOUGH_ROWS 40 /* of which a list must hold over half */
#define MOST_COLUMNS_NAMED 4

static size_t count_bits(uint64_t bits)
{
    return (size_t)__builtin_popcountll(bits);
}

/* ---- Choosing ---- */

static size_t count_bound_atoms(const Trial *trial)
{
    size_t count = 0;
    for (size_t i = 0; i < trial->binding_count; i++)
        count += trial->bindings[i].part->to - trial->bindings[i].part->from;
    return count;
}

/* Between trials that the values bear out alike. */
static size_t rate_standing(const Trial *trial)
{
    const OutlinedColumn *first = &trial->table->columns[trial->bindings[0].column];
    size_t keyed = trial->binding_count == 0 ? 0 : first->is_unique ? 2 : first->is_indexed;
    return (trial->names_agree * (size_t)MOST_ATOMS + count_bound_atoms(trial)) * 3 + keyed;
}

static int best_first(const void *a, const void *b)
{
    const Trial *first = *(Trial *const *)a, *second = *(Trial *const *)b;
    size_t ranks[2][4];
    for (int i = 0; i < 2; i++) {
        const Trial *trial = i == 0 ? first : second;
        ranks[i][0] = trial_holds(trial) ? 1 + (trial->binding_count > 0) : 0;
        ranks[i][1] = trial_holds(trial) ? trial->bytes : 0;
        ranks[i][2] = rate_standing(trial);
        ranks[i][3] = trial->found;
    }
    for (int i = 0; i < 4; i++)
        if (ranks[0][i] != ranks[1][i])
            return ranks[0][i] > ranks[1][i] ? -1 : 1;
    return 0;
}

/* A tag of Symfony's or Laravel's whose value is random, and whose entries count as missing once it
 * is gone. Older ones count up from 1, and must never be deleted. */
static bool is_stamp(const Subject *subject)
{
    for (size_t i = 0; i < subject->count; i++) {
        Bytes key = subject->specimens[i].key, end = bytes_after(key, key.len - MIN(key.len, 6));
        const ValueText *value = &subject->specimens[i].value;
        bool is_tag = bytes_equal(end, bytes_of("\0tags\0", 6)) ||
                      bytes_equal(end, bytes_of_text("\1tags\1")) ||
                      glob_match(bytes_of_text("*tag:*:key"), key);
        if (!is_tag || subject->member_prefix != NULL ||
            (value->is_number && value->text->len < 12))
            return false;
    }
    return true;
}

/* With no evidence in the values: a text is in a column, or a number is and the names agree. */
static bool is_conceivable(const Trial *trial)
{
    if (trial->binding_count == 0)
        return trial->names_agree && is_stamp(trial->subject);
    if (trial->found * 2 < trial->subject->count)
        return false;
    const PartBinding *binding = &trial->bindings[0];
    bool is_indexed = trial->table->columns[binding->column].is_indexed;
    bool is_number = trial->table->columns[binding->column].type->type == COLUMN_INTEGER;
    return trial->names_agree ? is_indexed || !is_number || trial->binding_count > 1
                              : is_indexed && !is_number;
}

static bool is_marked(const GPtrArray *trials, size_t specimen, size_t at)
{
    for (unsigned i = 0; i < trials->len; i++)
        if (((const Trial *)trials->pdata[i])->marks[specimen][at])
            return true;
    return false;
}

/* Whether the values hold its rows besides those of the chosen trials. */
static bool adds_to(const GPtrArray *chosen, const Trial *trial)
{
    size_t adding = 0;
    for (size_t i = 0; i < trial->subject->count; i++) {
        size_t bytes = 0;
        for (size_t at = 0; at < trial->subject->specimens[i].value.text->len; at++)
            bytes += trial->marks[i][at] && !is_marked(chosen, i, at);
        adding += bytes >= 3;
    }
    const Trial *best = chosen->pdata[0];
    return adding * 2 > trial->found && adding >= MIN(best->matched, ENOUGH_KEYS) &&
           (trial->binding_count > 0) == (best->binding_count > 0) &&
           (trial->binding_count > 0 || trial->rows_held >= 2);
}

static bool has_random_part(const Subject *subject)
{
    for (unsigned i = 0; i < subject->parts->len; i++) {
        Bytes text = part_text(subject, subject->parts->pdata[i], 0);
        AtomKind kind = text.len > 0 ? atom_read(text).kind : ATOM_WORD;
        if (kind == ATOM_RANDOM || kind == ATOM_HEX || kind == ATOM_UUID)
            return true;
    }
    return false;
}

static GPtrArray *choose(const GPtrArray *trials)
{
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    for (unsigned i = 0; i < trials->len; i++) {
        Trial *trial = trials->pdata[i];
        bool is_flimsy =
            !trial->names_agree &&
            (trial->binding_count == 0 ? trial->rows_held < 2 || has_random_part(trial->subject)
                                       : trial->matched * 8 < trial->subject->count);
        if ((trial_holds(trial) && !is_flimsy) || is_conceivable(trial))
            g_ptr_array_add(sorted, trial);
    }
    g_ptr_array_sort(sorted, best_first);
    GPtrArray *chosen = g_ptr_array_new();
    for (unsigned i = 0; i < sorted->len; i++) {
        Trial *trial = sorted->pdata[i];
        /* Of two tables with the same texts, either may be the one that is read. */
        bool is_twin = i > 0 && best_first(&sorted->pdata[0], &sorted->pdata[i]) == 0 &&
                       trial->table != ((Trial *)sorted->pdata[i - 1])->table;
        if (i == 0 || (trial_holds(trial) && (is_twin || adds_to(chosen, trial))))
            g_ptr_array_add(chosen, trial);
    }
    return chosen;
}

/* ---- What else the values hold ---- */

/* Whether the values hold most of the texts of their rows, and not just enough to tell whose they
 * are. */
static bool hold_whole_rows(const Trial *trial)
{
    size_t cells = 0, held = 0;
    for (size_t i = 0; i < trial->subject->count; i++) {
        for (unsigned column = 0; trial->rows[i]->len > 0 && column < trial->table->count;
             column++) {
            const OutlinedColumn *outlined = &trial->table->columns[column];
            Bytes cell = ((const Bytes *)trial->rows[i]->pdata[0])[column];
            if (!column_is_text(outlined->type) || cell_telling_text(cell, outlined->type).len == 0)
                continue;
            cells++;
            held += value_text_find(&trial->subject->specimens[i].value, cell, outlined,
                                    bytes_of("", 0))
                        .len > 0;
        }
    }
    return held * 4 >= cells * 3;
}

static char *doubt_surplus(Verdict *verdict, const KeySet *harmless)
{
    const Trial *best = verdict->trials->pdata[0];
    size_t texts = 0, times = 0, secrets = 0, words = 0, columns = 0;
    StateWord word = {0};
    for (size_t i = 0; i < best->subject->count; i++) {
        if (best->subject->specimens[i].value.is_opaque)
            continue;
        ValueSurplus surplus = surplus_find(verdict->trials, i, harmless);
        if (best->rows[i]->len == 0 && best->binding_count > 0 && surplus.word.is_certain)
            return g_strdup_printf("some of its keys have no row, and may be %s",
                                   surplus.word.kind);
        if (best->rows[i]->len == 0)
            continue;
        texts += surplus.has_text;
        times += surplus.has_time;
        secrets += surplus.has_secret;
        words += surplus.word.kind != NULL;
        word = surplus.word.kind != NULL && !word.is_certain ? surplus.word : word;
    }
    for (unsigned i = 0; i < verdict->trials->len; i++)
        columns += count_bits(((const Trial *)verdict->trials->pdata[i])->telling);
    verdict->holds_more = texts * 2 > best->found;
    bool is_list = best->rows_held >= ENOUGH_KEYS, holds_little = columns < 2 && !is_list;
    bool has_times = times * 2 > best->found;
    if (words * 4 >= best->found * 3 &&
        (word.is_certain || verdict->holds_more || has_times || holds_little))
        return g_strdup_printf("its values have a field that %s have, and the table lacks",
                               word.kind);
    if (secrets * 2 > best->found)
        return g_strdup(
            "its values also hold tokens or addresses that the rows lack, as sessions do");
    if (has_times && !is_list && (holds_little || !hold_whole_rows(best)))
        return g_strdup("its values hold a part of a row and a time of their own, as sessions do");
    if (verdict->holds_more && holds_little)
        return g_strdup("its values hold little of the rows, and much that may have no other copy");
    return NULL;
}

/* ---- Doubts ---- */

/* As a cached "no such row" is. */
static bool is_blank(const Trial *trial, size_t specimen)
{
    const Subject *subject = trial->subject;
    const ValueText *value = &subject->specimens[specimen].value;
    for (size_t i = 0; i < subject->count && !value->is_number; i++)
        if (value->text->len <= 8 ||
            (i != specimen && g_string_equal(value->text, subject->specimens[i].value.text)))
            return true;
    return false;
}

static bool is_matched(const GPtrArray *trials, size_t specimen)
{
    const Subject *subject = ((const Trial *)trials->pdata[0])->subject;
    for (size_t at = 0; at < subject->specimens[specimen].value.text->len; at++)
        if (is_marked(trials, specimen, at))
            return true;
    return false;
}

/* Keys of one shape may be of several kinds. */
static char *doubt_share(const GPtrArray *trials)
{
    const Trial *best = trials->pdata[0];
    size_t strangers = 0, fitting = 0;
    for (size_t i = 0; i < best->subject->count; i++) {
        bool fits = trial_holds(best) ? is_matched(trials, i) : best->rows[i]->len > 0;
        if (!fits && !best->is_pointer && best->subject->specimens[i].value.is_number)
            return g_strdup("some of its values are numbers, as those of counters and locks are");
        fitting += fits;
        strangers += !fits && !is_blank(best, i);
    }
    /* A few may be stale. An entry may be tagged with a row that is yet to come. */
    bool are_tags = best->subject->member_prefix != NULL && best->names_agree;
    if (best->binding_count == 0 || strangers <= (are_tags ? fitting : (fitting + 2) / 4))
        return NULL;
    return g_strdup_printf("%zu of its keys hold something else", strangers);
}

static char *doubt_open_parts(const Trial *trial)
{
    const Subject *subject = trial->subject;
    for (unsigned i = 0; i < subject->parts->len; i++) {
        const KeyPart *part = subject->parts->pdata[i];
        AtomKind kind = g_array_index(subject->family->atoms, Atom, part->from).kind;
        if (part->to > part->from + 1 || trial_binding_at(trial, part->from) != NULL)
            continue;
        if (trial->binding_count == 0)
            return g_strdup(
                "no column gives a part of its keys, so each change would remove them all");
        if (part->from < trial->bindings[0].part->from && part->distinct > 1)
            return g_strdup(
                "no column gives an earlier part of its keys, which may tell kinds of data apart");
        if (kind != ATOM_INTEGER && kind != ATOM_DATE && part->distinct * 2 > subject->count)
            return g_strdup("a part of its keys that no column gives may be a session's id");
    }
    return NULL;
}

static bool rows_have_texts(const Trial *trial)
{
    for (unsigned column = 0; column < trial->table->count; column++) {
        const Column *type = trial->table->columns[column].type;
        bool counts = column_is_text(type) && !trial_binds(trial, column);
        for (size_t i = 0; counts && i < trial->subject->count; i++)
            if (trial->rows[i]->len > 0 &&
                cell_telling_text(((const Bytes *)trial->rows[i]->pdata[0])[column], type).len > 0)
                return true;
    }
    return false;
}

/* Names can do instead of texts, where none could be seen and the key names nothing else. */
static char *doubt_names_alone(const Trial *trial, const KeySet *table_words)
{
    static const char *const idle[] = {"cache", "cached", "simple", "key", "row",
                                       "model", "entity", "object", NULL};
    const Specimen *first = &trial->subject->specimens[0];
    for (size_t i = 0; i < trial->subject->count; i++)
        if (trial->subject->specimens[i].value.is_number)
            return g_strdup("its values are numbers, as those of counters and locks are");
    if (!trial->names_agree || (!first->value.is_opaque && rows_have_texts(trial)))
        return g_strdup("its values hold no text of those rows");
    g_autoptr(GString) word = g_string_new(NULL);
    const GArray *atoms = trial->subject->family->atoms;
    for (unsigned i = 0; i < atoms->len; i++) {
        Atom atom = g_array_index(atoms, Atom, i);
        while (atom.kind == ATOM_WORD && trial_binding_at(trial, i) == NULL &&
               words_next(&atom.text, word))
            if (word->len > 2 && key_set_find(table_words, bytes_of_string(word)) == SIZE_MAX &&
                !g_strv_contains(idle, word->str))
                return g_strdup("only the names agree, and its keys name something else too");
    }
    return NULL;
}

static bool is_too_little(const Trial *trial)
{
    /* A list of only a few rows is more likely someone's than everyone's. */
    if (trial->binding_count == 0)
        return (trial->rows_held < ENOUGH_KEYS && !trial->names_agree) ||
               trial->rows_held * 2 <= MIN(trial->rows[0]->len, ENOUGH_ROWS);
    if (trial->names_agree)
        return false;
    size_t keys = MIN(trial->matched, trial->bindings[0].part->distinct);
    return keys < ENOUGH_KEYS &&
           (trial->is_pointer || trial->bytes < 16 || (keys < 2 && count_bits(trial->telling) < 2));
}

static char *find_doubt(Verdict *verdict, const KeySet *table_words)
{
    const Trial *best = verdict->trials->pdata[0];
    StateWord in_table = words_find_state(bytes_of_text(best->table->name), NULL);
    StateWord in_key = words_find_state(bytes_of_string(best->subject->words), table_words);
    if (in_table.is_certain || in_key.kind != NULL)
        return g_strdup_printf("the word \"%s\" suggests %s",
                               (in_table.is_certain ? in_table : in_key).word,
                               (in_table.is_certain ? in_table : in_key).kind);
    if (best->names_agree && is_stamp(best->subject))
        return doubt_open_parts(best);
    char *doubt = trial_holds(best) ? NULL : doubt_names_alone(best, table_words);
    doubt = doubt != NULL ? doubt : doubt_share(verdict->trials);
    doubt = doubt != NULL ? doubt : doubt_surplus(verdict, table_words);
    doubt = doubt != NULL ? doubt : doubt_open_parts(best);
    if (doubt == NULL && trial_holds(best) && is_too_little(best))
        return g_strdup("so little could be chance");
    return doubt;
}

static bool looks_like_state(const Trial *trial, const KeySet *table_words)
{
    return words_find_state(bytes_of_string(trial->subject->words), table_words).kind != NULL ||
           (trial->subject->specimens[0].value.is_number && !trial->names_agree);
}

Verdict verdict_reach(const GPtrArray *trials)
{
    Verdict verdict = {.trials = choose(trials)};
    KeySet table_words = {0};
    for (unsigned i = 0; i < verdict.trials->len; i++)
        table_outline_add_words(((const Trial *)verdict.trials->pdata[i])->table, &table_words);
    verdict.doubt = verdict.trials->len > 0 ? find_doubt(&verdict, &table_words) : NULL;
    /* Then there is nothing to speak for it. */
    if (verdict.doubt != NULL && !trial_holds(verdict.trials->pdata[0]) &&
        looks_like_state(verdict.trials->pdata[0], &table_words))
        g_ptr_array_set_size(verdict.trials, 0);
    key_set_clear(&table_words);
    return verdict;
}

void verdict_clear(Verdict *verdict)
{
    g_clear_pointer(&verdict->trials, g_ptr_array_unref);
    g_clear_pointer(&verdict->doubt, g_free);
}

/* ---- In words ---- */

static void append_columns(GString *out, const TableOutline *table, uint64_t columns)
{
    size_t count = count_bits(columns), named = 0;
    for (unsigned i = 0; i < table->count && named < MOST_COLUMNS_NAMED; i++)
        if (columns >> i & 1)
            g_string_append_printf(out, "%s%s", named++ == 0 ? "" : ", ",
                                   table->columns[i].type->name);
    if (count > named)
        g_string_append_printf(out, " and %zu more", count - named);
}

char *verdict_describe(const Trial *trial)
{
    g_autoptr(GString) out = g_string_new(NULL);
    uint64_t bound = 0;
    for (size_t i = 0; i < trial->binding_count; i++)
        bound |= UINT64_C(1) << trial->bindings[i].column;
    const char *holder = trial->subject->member_prefix != NULL ? "the members" : "the values";
    if (is_stamp(trial->subject)) {
        g_string_append(out, "a tag's stamp, which retires its entries when it is deleted");
    } else if (bound == 0) {
        g_string_append_printf(out, "a value holds %zu row%s of the table, by ", trial->rows_held,
                               trial->rows_held == 1 ? "" : "s");
        append_columns(out, trial->table, trial->telling);
    } else {
        g_string_append_printf(out, "%zu of %zu keys have a row by ", trial->found,
                               trial->subject->count);
        append_columns(out, trial->table, bound);
        if (trial_holds(trial)) {
            g_string_append_printf(out, "; %s of %zu hold its ", holder, trial->matched);
            append_columns(out, trial->table, trial->telling);
        }
    }
    g_string_append(out, trial->names_agree ? "; the names agree" : "");
    return bytes_printable(bytes_of_string(out));
}
