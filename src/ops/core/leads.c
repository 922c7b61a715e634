#include "cachetail/ops/leads.h"

#define SPECIMENS_SOUGHT 3
#define MOST_SOUGHT 2000 /* texts */
#define LISTED_ROWS 8    /* of each table, that are looked for in a value that may be a list */
#define DIGESTED_ROWS 20 /* whose columns are tried under a digest though they have no index */

/* What one sighting is worth, in bytes of a value. */
#define WORTH_OF_NAMES 8
#define WORTH_OF_POINTER 8
#define WORTH_OF_TEXT 4 /* a part that is no number is seldom in a column by chance */
#define WORTH_OF_DIGEST 32

/* One specimen's text for a part. */
typedef struct {
    unsigned subject;
    unsigned specimen;
    KeyPart *part;
    unsigned next; /* 1 + the number of another with that text, or 0 */
} PartText;

typedef struct {
    Lead lead;
    bool names_agree;
    uint32_t seen;                  /* a bit for each specimen whose row it has met */
    uint16_t worth[MOST_SPECIMENS]; /* of the best such row */
} LeadTally;

struct Leads {
    const GPtrArray *subjects;
    KeySet folded;
    GArray *firsts;  /* for each of those, as PartText's `next` */
    GArray *texts;   /* of PartText */
    GArray *digests; /* of PartText: the parts whose texts are not known */
    KeySet sought;
    KeySet identities;
    GArray *tallies;       /* of LeadTally, for each of those */
    GPtrArray *by_subject; /* of GArray: the numbers of its tallies */
};

static void add_part(Leads *leads, unsigned subject, KeyPart *part)
{
    size_t known = 0;
    for (unsigned i = 0; i < MOST_SPECIMENS; i++) {
        if (part->texts[i] == NULL)
            continue;
        size_t number = key_set_add(&leads->folded, bytes_of_string(part->folded[i]));
        g_array_set_size(leads->firsts, (unsigned)leads->folded.count);
        unsigned *first = &g_array_index(leads->firsts, unsigned, number);
        g_array_append_vals(leads->texts, &(PartText){subject, i, part, *first}, 1);
        *first = leads->texts->len;
        if (known++ < SPECIMENS_SOUGHT && leads->sought.count < MOST_SOUGHT)
            key_set_add(&leads->sought, bytes_of_string(part->texts[i]));
    }
    if (known == 0)
        g_array_append_vals(leads->digests, &(PartText){.subject = subject, .part = part}, 1);
}

Leads *leads_new(const GPtrArray *subjects)
{
    Leads *leads = g_new(Leads, 1);
    *leads = (Leads){subjects,
                     .firsts = g_array_new(FALSE, TRUE, sizeof(unsigned)),
                     .texts = g_array_new(FALSE, FALSE, sizeof(PartText)),
                     .digests = g_array_new(FALSE, FALSE, sizeof(PartText)),
                     .tallies = g_array_new(FALSE, FALSE, sizeof(LeadTally)),
                     .by_subject = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref)};
    for (unsigned i = 0; i < subjects->len; i++) {
        const Subject *subject = subjects->pdata[i];
        g_ptr_array_add(leads->by_subject, g_array_new(FALSE, FALSE, sizeof(size_t)));
        for (unsigned j = 0; j < subject->parts->len; j++)
            add_part(leads, i, subject->parts->pdata[j]);
    }
    return leads;
}

void leads_free(Leads *leads)
{
    if (leads == NULL)
        return;
    key_set_clear(&leads->folded);
    key_set_clear(&leads->sought);
    key_set_clear(&leads->identities);
    g_array_unref(leads->firsts);
    g_array_unref(leads->texts);
    g_array_unref(leads->digests);
    g_array_unref(leads->tallies);
    g_ptr_array_unref(leads->by_subject);
    g_free(leads);
}

const KeySet *leads_texts(const Leads *leads)
{
    return &leads->sought;
}

static void note(Leads *leads, const PartText *text, const TableOutline *table, unsigned column,
                 size_t worth)
{
    uintptr_t identity[] = {text->subject, (uintptr_t)text->part, (uintptr_t)table, column};
    size_t number = key_set_add(&leads->identities, bytes_of(identity, sizeof identity));
    if (number == leads->tallies->len) {
        const Subject *subject = leads->subjects->pdata[text->subject];
        LeadTally tally = {{table, text->part, column, 0},
                           .names_agree =
                               words_have_name(bytes_of_string(subject->words), &table->names)};
        g_array_append_val(leads->tallies, tally);
        g_array_append_val(leads->by_subject->pdata[text->subject], number);
    }
    LeadTally *tally = &g_array_index(leads->tallies, LeadTally, number);
    worth += tally->names_agree && text->part != NULL ? WORTH_OF_NAMES : 0;
    tally->seen |= 1U << text->specimen;
    tally->worth[text->specimen] = (uint16_t)MAX(tally->worth[text->specimen], worth);
}

/* The bytes of the row that the value holds, and that `control`, unless NULL, does not. */
static size_t weigh_row(const TableOutline *table, const Bytes *row, Bytes key,
                        const ValueText *value, const ValueText *control)
{
    size_t worth = 0;
    for (unsigned i = 0; i < table->count; i++) {
        size_t len = value_text_find(value, row[i], &table->columns[i], key).len;
        if (len > 0 &&
            (control == NULL || value_text_find(control, row[i], &table->columns[i], key).len == 0))
            worth += value->is_number ? WORTH_OF_POINTER : len;
    }
    return worth;
}

static void take_cell(Leads *leads, const TableOutline *table, const Bytes *row, unsigned column,
                      GString *folded)
{
    part_fold(row[column], folded);
    size_t number = key_set_find(&leads->folded, bytes_of_string(folded));
    for (unsigned next = number != SIZE_MAX ? g_array_index(leads->firsts, unsigned, number) : 0;
         next != 0;) {
        const PartText *text = &g_array_index(leads->texts, PartText, next - 1);
        const Subject *subject = leads->subjects->pdata[text->subject];
        const Specimen *specimen = &subject->specimens[text->specimen];
        size_t other = (text->specimen + 1) % subject->count;
        bool differs = !bytes_equal(part_text(subject, text->part, other),
                                    part_text(subject, text->part, text->specimen));
        size_t worth = weigh_row(table, row, specimen->key, &specimen->value,
                                 differs ? &subject->specimens[other].value : NULL);
        bool is_number = folded->str[strspn(folded->str, G_CSET_DIGITS)] == '\0';
        note(leads, text, table, column, worth + (is_number ? 0 : WORTH_OF_TEXT));
        next = text->next;
    }
}

static void take_digested(Leads *leads, const TableOutline *table, Bytes cell, unsigned column)
{
    for (unsigned i = 0; i < leads->digests->len; i++) {
        const PartText *text = &g_array_index(leads->digests, PartText, i);
        if (part_try_digest(leads->subjects->pdata[text->subject], text->part, cell))
            note(leads, text, table, column, WORTH_OF_DIGEST);
    }
}

static void take_listed(Leads *leads, const TableOutline *table, const Bytes *cells, size_t count)
{
    for (unsigned i = 0; i < leads->subjects->len; i++) {
        const Subject *subject = leads->subjects->pdata[i];
        bool names_agree = words_have_name(bytes_of_string(subject->words), &table->names);
        size_t worth = names_agree ? WORTH_OF_NAMES : 0;
        for (size_t row = 0; row < MIN(count, LISTED_ROWS); row++)
            for (size_t j = 0; j < MIN(subject->count, SPECIMENS_SOUGHT); j++)
                if (!subject->specimens[j].value.is_number)
                    worth += weigh_row(table, cells + row * table->count, subject->specimens[j].key,
                                       &subject->specimens[j].value, NULL);
        if (worth > 0)
            note(leads, &(PartText){.subject = i}, table, 0, MIN(worth, UINT16_MAX));
    }
}

void leads_take_rows(Leads *leads, const TableOutline *table, const Bytes *cells, size_t count,
                     bool are_first)
{
    g_autoptr(GString) folded = g_string_new(NULL);
    for (unsigned column = 0; column < table->count; column++) {
        const OutlinedColumn *outlined = &table->columns[column];
        bool may_be_digested = are_first && column_is_text(outlined->type);
        for (size_t i = 0; i < count; i++) {
            const Bytes *row = cells + i * table->count;
            if (row[column].len == 0)
                continue;
            take_cell(leads, table, row, column, folded);
            if (may_be_digested && (outlined->is_indexed || i < DIGESTED_ROWS))
                take_digested(leads, table, row[column], column);
        }
    }
    if (are_first)
        take_listed(leads, table, cells, count);
}

static int most_promising_first(const void *a, const void *b)
{
    double first = ((const Lead *)a)->promise, second = ((const Lead *)b)->promise;
    return first > second ? -1 : first < second;
}

GArray *leads_best(const Leads *leads, size_t subject, size_t most)
{
    GArray *best = g_array_new(FALSE, FALSE, sizeof(Lead));
    const GArray *numbers = leads->by_subject->pdata[subject];
    for (unsigned i = 0; i < numbers->len; i++) {
        LeadTally tally =
            g_array_index(leads->tallies, LeadTally, g_array_index(numbers, size_t, i));
        double seen = 1; /* so that one lucky row counts for less than several */
        for (size_t j = 0; j < MOST_SPECIMENS; j++) {
            tally.lead.promise += tally.worth[j];
            seen += tally.seen >> j & 1;
        }
        tally.lead.promise /= seen;
        if (tally.lead.promise > 0)
            g_array_append_val(best, tally.lead);
    }
    g_array_sort(best, most_promising_first);
    return g_array_set_size(best, (unsigned)MIN(best->len, most));
}
