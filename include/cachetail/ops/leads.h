/* A first look at rows of every table, for all subjects at once, to find the few columns that are
 * worth a trial. No I/O. */
#pragma once

#include "cachetail/ops/subject.h"
#include "cachetail/ops/table_outline.h"

typedef struct {
    const TableOutline *table;
    KeyPart *part; /* NULL: the values may list the table's rows, whatever the key */
    unsigned column;
    double promise;
} Lead;

typedef struct Leads Leads;

/* Borrows the Subjects. */
Leads *leads_new(const GPtrArray *subjects);
void leads_free(Leads *leads);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Leads, leads_free)

/* A few texts of each part. It pays to look for the rows that have these. */
const KeySet *leads_texts(const Leads *leads);

/* `cells` has `count` rows. `are_first` if they are any rows, and not ones that were looked for. */
void leads_take_rows(Leads *leads, const TableOutline *table, const Bytes *cells, size_t count,
                     bool are_first);

/* An array of up to `most` Leads for subject number `subject`, the most promising first. */
GArray *leads_best(const Leads *leads, size_t subject, size_t most);
