#include "terms.h"

#include "cachetail/base/message.h"

Terms terms_begin(const Pb__Progress *stored, GRand *random)
{
    Terms terms = {
        .present = (int64_t)g_rand_int(random) + 1,
        .count = MIN(1 + stored->n_earlier_terms, TERMS_KEPT),
        .earlier = {{stored->term, stored->settled, stored->repayments, stored->recovery_end}}};
    for (size_t i = 1; i < terms.count; i++) {
        const Pb__Term *term = stored->earlier_terms[i - 1];
        terms.earlier[i] =
            (EarlierTerm){term->number, term->settled, term->repayments, term->recovery_end};
    }
    return terms;
}

static const EarlierTerm *find_earlier(const Terms *terms, int64_t number)
{
    for (const EarlierTerm *term = terms->earlier; term < terms->earlier + terms->count; term++)
        if (term->number == number)
            return term;
    return NULL;
}

bool terms_limit(const Terms *terms, Watermark *watermark)
{
    const EarlierTerm *term = find_earlier(terms, watermark->term);
    if (term == NULL)
        return watermark->term == terms->present;
    watermark->settled = MIN(watermark->settled, term->settled);
    watermark->sweeps_from = MIN(watermark->sweeps_from, term->settled);
    watermark->repayments = MIN(watermark->repayments, term->repayments);
    return true;
}

int64_t terms_recovery_end(const Terms *terms, int64_t number, int64_t present)
{
    const EarlierTerm *term = find_earlier(terms, number);
    return term != NULL ? term->recovery_end : present;
}

void terms_save(const Terms *terms, GString *progress)
{
    for (const EarlierTerm *term = terms->earlier; term < terms->earlier + terms->count; term++) {
        Pb__Term stored = PB__TERM__INIT;
        stored.number = term->number;
        stored.settled = term->settled;
        stored.repayments = term->repayments;
        stored.recovery_end = term->recovery_end;
        Pb__Progress piece = PB__PROGRESS__INIT;
        piece.term = terms->present;
        piece.earlier_terms = &(Pb__Term *){&stored};
        piece.n_earlier_terms = 1;
        message_append(progress, &piece.base);
    }
}
