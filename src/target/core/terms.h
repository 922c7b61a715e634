/* Which of a journal's possible histories a watermark belongs to.
 *
 * A journal that is restored from a backup keeps its id, and uses offsets again for other records.
 * So each time that a partition is taken up it begins a term, whose random number goes into its
 * watermarks. A watermark of an earlier term counts only up to the progress with which the next one
 * began, since what lay beyond that may have been given up. */
#pragma once

#include "watermark.h"

#include "progress.pb-c.h"

#define TERMS_KEPT 32

/* An earlier term, and the highest that its watermarks' words count for. */
typedef struct {
    int64_t number;
    int64_t settled;
    int64_t repayments;
    int64_t recovery_end;
} EarlierTerm;

struct Terms {
    int64_t present;
    size_t count;
    EarlierTerm earlier[TERMS_KEPT]; /* the latest first */
};

/* `stored` is what the partition is taken up with. */
Terms terms_begin(const Pb__Progress *stored, GRand *random);

/* Lowers the watermark to what it counts for. False if its term is not one of these. */
bool terms_limit(const Terms *terms, Watermark *watermark);

/* The recovery_end with which that earlier term ended. For any other, `present`. */
int64_t terms_recovery_end(const Terms *terms, int64_t number, int64_t present);

/* Adds `term` and `earlier_terms` to a packed pb.Progress. */
void terms_save(const Terms *terms, GString *progress);
