#include "cachetail/ops/trial.h"

#define CONTROLS 3 /* other keys' values, that show how often a column is met by chance */
#define SPECIMENS_OF_A_LIST 6

Trial *trial_new(const Subject *subject, const TableOutline *table)
{
    Trial *trial = g_new(Trial, 1);
    *trial = (Trial){subject, table, .words = g_ptr_array_new_with_free_func(g_free)};
    for (size_t i = 0; i < subject->count; i++)
        trial->rows[i] = g_ptr_array_new();
    return trial;
}

void trial_free(Trial *trial)
{
    if (trial == NULL)
        return;
    for (size_t i = 0; i < trial->subject->count; i++) {
        g_ptr_array_unref(trial->rows[i]);
        g_free(trial->marks[i]);
    }
    g_ptr_array_unref(trial->words);
    g_free(trial);
}

void trial_bind(Trial *trial, const KeyPart *part, unsigned column)
{
    trial->bindings[trial->binding_count++] = (PartBinding){part, column, 0};
}

const PartBinding *trial_binding_at(const Trial *trial, unsigned atom)
{
    for (size_t i = 0; i < trial->binding_count; i++)
        if (trial->bindings[i].part->from <= atom && atom < trial->bindings[i].part->to)
            return &trial->bindings[i];
    return NULL;
}

bool trial_binds(const Trial *trial, unsigned column)
{
    for (size_t i = 0; i < trial->binding_count; i++)
        if (trial->bindings[i].column == column)
            return true;
    return false;
}

/* A part with no texts of its own is a word of the shape. */
static bool has_part(const Trial *trial, const KeyPart *part, size_t specimen, Bytes cell,
                     GString *scratch)
{
    if (cell.data == NULL)
        return false;
    if (part->folded[specimen] == NULL)
        return bytes_equal(cell, part_text(trial->subject, part, specimen));
    part_fold(cell, scratch);
    return g_string_equal(scratch, part->folded[specimen]);
}

static bool has_parts(const Trial *trial, size_t specimen, const Bytes *row, GString *scratch)
{
    for (size_t i = 0; i < trial->binding_count; i++)
        if (!has_part(trial, trial->bindings[i].part, specimen, row[trial->bindings[i].column],
                      scratch))
            return false;
    return true;
}

void trial_take_rows(Trial *trial, const Bytes *cells, size_t count)
{
    g_autoptr(GString) scratch = g_string_new(NULL);
    size_t specimens = trial->binding_count > 0 ? trial->subject->count
                                                : MIN(trial->subject->count, SPECIMENS_OF_A_LIST);
    for (size_t i = 0; i < specimens; i++) {
        for (size_t j = 0; j < count && trial->rows[i]->len < MOST_ROWS_TRIED; j++) {
            const Bytes *row = cells + j * trial->table->count;
            if (has_parts(trial, i, row, scratch))
                g_ptr_array_add(trial->rows[i], (void *)row);
        }
    }
}

/* ---- What the values hold ---- */

/* Looks for a cell of specimen number `of` in the value of number `in`. */
static ValueStretch find_cell(const Trial *trial, size_t of, const Bytes *row, unsigned column,
                              size_t in)
{
    const Specimen *specimens = trial->subject->specimens;
    return value_text_find(&specimens[in].value, row[column], &trial->table->columns[column],
                           specimens[of].key);
}

static size_t count_cells(const Trial *trial, size_t of, unsigned column, size_t in)
{
    size_t count = 0;
    for (unsigned i = 0; i < trial->rows[of]->len; i++)
        count += find_cell(trial, of, trial->rows[of]->pdata[i], column, in).len > 0;
    return count;
}

static bool share_rows(const Trial *trial, size_t a, size_t b)
{
    for (size_t i = 0; i < trial->binding_count; i++) {
        const KeyPart *part = trial->bindings[i].part;
        if (!bytes_equal(part_text(trial->subject, part, a), part_text(trial->subject, part, b)))
            return false;
    }
    return true;
}

static bool is_telling(const Trial *trial, unsigned column)
{
    if (trial_binds(trial, column) ||
        (trial->binding_count == 0 && !column_is_text(trial->table->columns[column].type)))
        return false;
    size_t count = trial->subject->count;
    double own = 0, by_chance = 0;
    for (size_t i = 0; i < count; i++) {
        size_t controls = 0, met = 0;
        for (size_t step = 1; step < count && controls < CONTROLS; step++) {
            if (share_rows(trial, i, (i + step) % count))
                continue;
            controls++;
            met += count_cells(trial, i, column, (i + step) % count);
        }
        own += (double)count_cells(trial, i, column, i);
        by_chance += (double)met / (double)MAX(controls, 1);
    }
    return own > 0 && own >= 2 * by_chance;
}

static size_t weigh_row(const Trial *trial, size_t specimen, const Bytes *row, bool *marks)
{
    size_t bytes = 0;
    for (unsigned column = 0; column < trial->table->count; column++) {
        if ((trial->telling >> column & 1) == 0)
            continue;
        ValueStretch stretch = find_cell(trial, specimen, row, column, specimen);
        for (size_t i = 0; i < stretch.len; i++) {
            bytes += marks == NULL || !marks[stretch.at + i];
            if (marks != NULL)
                marks[stretch.at + i] = true;
        }
    }
    return bytes;
}

static void count_evidence(Trial *trial)
{
    trial->telling = 0;
    for (unsigned column = 0; column < trial->table->count; column++)
        trial->telling |= (uint64_t)is_telling(trial, column) << column;
    trial->found = trial->matched = trial->rows_held = trial->bytes = 0;
    trial->is_pointer = false;
    for (size_t i = 0; i < trial->subject->count; i++) {
        const ValueText *value = &trial->subject->specimens[i].value;
        g_free(trial->marks[i]);
        trial->marks[i] = g_new0(bool, value->text->len + 1);
        size_t held = 0;
        for (unsigned j = 0; j < trial->rows[i]->len; j++) {
            size_t bytes = weigh_row(trial, i, trial->rows[i]->pdata[j], trial->marks[i]);
            held += bytes > 0;
            trial->bytes += bytes;
        }
        trial->found += trial->rows[i]->len > 0;
        trial->matched += held > 0;
        trial->rows_held = MAX(trial->rows_held, held);
        trial->is_pointer |= held > 0 && value->is_number;
    }
}

/* ---- Further parts ---- */

static bool names_column(const Trial *trial, unsigned column)
{
    KeySet name = {0};
    g_autoptr(GString) joined = g_string_new(NULL);
    words_join(bytes_of_text(trial->table->columns[column].type->name), joined);
    key_set_add(&name, bytes_of_string(joined));
    bool is_named = words_have_name(bytes_of_string(trial->subject->words), &name);
    key_set_clear(&name);
    return is_named;
}

static bool is_partner(const Trial *trial, unsigned column)
{
    const OutlinedColumn *columns = trial->table->columns;
    for (size_t i = 0; i < trial->binding_count; i++) {
        unsigned bound = trial->bindings[i].column;
        if ((columns[bound].partners >> column | columns[column].partners >> bound) & 1)
            return true;
    }
    return false;
}

/* How good a claim the column has to the part, or 0. Of each specimen's rows, those count that its
 * value holds most of. A wrong guess would leave keys stale, where {*} is only wider. */
static unsigned rate_binding(const Trial *trial, const KeyPart *part, unsigned column,
                             GString *scratch)
{
    size_t judged = 0, agreeing = 0;
    bool tells_rows_apart = false;
    for (size_t i = 0; i < trial->subject->count; i++) {
        size_t best = 0, best_agreeing = 0;
        bool any_agrees = false;
        for (unsigned j = 0; j < trial->rows[i]->len; j++) {
            const Bytes *row = trial->rows[i]->pdata[j];
            size_t bytes = weigh_row(trial, i, row, NULL);
            bool agrees = has_part(trial, part, i, row[column], scratch);
            best = MAX(best, bytes);
            best_agreeing = agrees ? MAX(best_agreeing, bytes) : best_agreeing;
            any_agrees |= agrees;
            tells_rows_apart |= !agrees;
        }
        if (trial->rows[i]->len == 0 || (best == 0 && trial->matched > 0))
            continue;
        judged++;
        agreeing += any_agrees && best_agreeing == best;
        if (judged - agreeing > MOST_SPECIMENS / 10)
            return 0;
    }
    if (judged == 0 || agreeing * 10 < judged * 9)
        return 0;
    unsigned rating = 4 * is_partner(trial, column) + 2 * names_column(trial, column);
    bool is_text =
        g_array_index(trial->subject->family->atoms, Atom, part->from).kind != ATOM_INTEGER;
    return rating + ((trial->matched > 0 && part->distinct >= 3) || (is_text && tells_rows_apart));
}

static bool bind_further(Trial *trial, const KeyPart *part, GString *scratch)
{
    for (unsigned atom = part->from; atom < part->to; atom++)
        if (trial_binding_at(trial, atom) != NULL || trial->binding_count == MOST_BINDINGS)
            return false;
    unsigned best = 0, best_rating = 0;
    for (unsigned column = 0; column < trial->table->count; column++) {
        unsigned rating =
            trial_binds(trial, column) ? 0 : rate_binding(trial, part, column, scratch);
        best = rating > best_rating ? column : best;
        best_rating = MAX(best_rating, rating);
    }
    if (best_rating == 0)
        return false;
    trial_bind(trial, part, best);
    for (size_t i = 0; i < trial->subject->count; i++)
        for (unsigned j = trial->rows[i]->len; j-- > 0;)
            if (!has_parts(trial, i, trial->rows[i]->pdata[j], scratch))
                g_ptr_array_remove_index(trial->rows[i], j);
    count_evidence(trial);
    return true;
}

/* A word of the shape may be a value too, of which the cache has few: "price:7:EUR". */
static void bind_the_rest(Trial *trial)
{
    g_autoptr(GString) scratch = g_string_new(NULL);
    const GPtrArray *parts = trial->subject->parts;
    for (unsigned i = parts->len; i-- > 0;)
        bind_further(trial, parts->pdata[i], scratch);
    const GArray *atoms = trial->subject->family->atoms;
    for (unsigned i = 1; i < atoms->len; i++) {
        if (g_array_index(atoms, Atom, i).kind != ATOM_WORD)
            continue;
        g_autofree KeyPart *word = g_new(KeyPart, 1);
        *word = (KeyPart){.from = i, .to = i + 1, .distinct = 1};
        if (i > trial->bindings[0].part->from && bind_further(trial, word, scratch))
            g_ptr_array_add(trial->words, g_steal_pointer(&word));
    }
}

static size_t choose_spelling(const Trial *trial, const PartBinding *binding)
{
    g_autoptr(GString) spelled = g_string_new(NULL);
    size_t best = 0, best_count = 0;
    for (size_t spelling = 0; spelling < spelling_count(); spelling++) {
        size_t count = 0;
        for (size_t i = 0; i < trial->subject->count; i++) {
            if (trial->rows[i]->len == 0)
                continue;
            spelling_apply(spelling, ((const Bytes *)trial->rows[i]->pdata[0])[binding->column],
                           spelled);
            count +=
                bytes_equal(bytes_of_string(spelled), part_text(trial->subject, binding->part, i));
        }
        best = count > best_count ? spelling : best;
        best_count = MAX(best_count, count);
    }
    return best;
}

void trial_weigh(Trial *trial)
{
    trial->names_agree =
        words_have_name(bytes_of_string(trial->subject->words), &trial->table->names);
    count_evidence(trial);
    if (trial->binding_count > 0 && (trial_holds(trial) || trial->names_agree))
        bind_the_rest(trial);
    for (size_t i = 0; i < trial->binding_count; i++)
        trial->bindings[i].spelling = choose_spelling(trial, &trial->bindings[i]);
}

bool trial_holds(const Trial *trial)
{
    return trial->matched > 0 && trial->matched * 2 >= trial->found;
}

/* ---- The template ---- */

void template_append_text(GString *out, Bytes text)
{
    bool is_text = bytes_is_utf8(text);
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = text.data[i];
        if (byte < ' ' || byte == 0x7f || (byte > 0x7f && !is_text))
            g_string_append_printf(out, "{0x%02x}", byte);
        else if (strchr("{}*$#%<", byte) != NULL || (byte == ' ' && out->len == 0))
            g_string_append_printf(out, "{'%c'}", byte);
        else
            g_string_append_c(out, (char)byte);
    }
}

/* Such as a version: a number that comes before every part, and is the same in every key. */
static bool is_fixed_number(const Trial *trial, unsigned atom)
{
    const Subject *subject = trial->subject;
    KeyPart part = {.from = atom, .to = atom + 1};
    bool is_fixed = g_array_index(subject->family->atoms, Atom, atom).kind == ATOM_INTEGER &&
                    subject->count >= 2 && trial->binding_count > 0 &&
                    part_text(subject, &part, 0).len <= 2;
    for (size_t i = 0; i < trial->binding_count; i++)
        is_fixed &= atom < trial->bindings[i].part->from;
    for (size_t i = 1; i < subject->count; i++)
        is_fixed &= bytes_equal(part_text(subject, &part, i), part_text(subject, &part, 0));
    return is_fixed;
}

char *trial_template(const Trial *trial)
{
    const GArray *atoms = trial->subject->family->atoms;
    GString *out = g_string_new(NULL);
    for (unsigned i = 0; i < atoms->len; i++) {
        const Atom *atom = &g_array_index(atoms, Atom, i);
        const PartBinding *binding = trial_binding_at(trial, i);
        bool opens =
            bytes_equal(atom->text, bytes_of_text("{")) && trial_binding_at(trial, i + 1) != NULL;
        bool closes =
            bytes_equal(atom->text, bytes_of_text("}")) && trial_binding_at(trial, i - 1) != NULL;
        if (binding != NULL) {
            g_autofree char *placeholder = spelling_placeholder(
                binding->spelling, trial->table->columns[binding->column].type->name);
            g_string_append(out, placeholder);
            i = binding->part->to - 1;
        } else if (opens || closes) {
            g_string_append(out, opens ? "{{" : "}}");
        } else if (!atom_is_variable(atom->kind) || is_fixed_number(trial, i)) {
            template_append_text(out,
                                 part_text(trial->subject, &(KeyPart){.from = i, .to = i + 1}, 0));
        } else {
            g_string_append(out, "{*}");
        }
    }
    if (g_str_has_suffix(out->str, " "))
        g_string_append(g_string_truncate(out, out->len - 1), "{' '}");
    return g_string_free(out, FALSE);
}
