/* What a dry run would have published, by mapping. Safe to use from many threads. */
#pragma once

#include "cachetail/config/config.h"
#include "cachetail/journal/batch.h"

typedef struct Tally Tally;

Tally *tally_new(const Config *config);
void tally_free(Tally *tally);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tally, tally_free)

void tally_add(Tally *tally, Batch *batch);

typedef struct {
    const char *mapping;
    uint64_t keys; /* a change under {*} that an index can answer counts as one */
    uint64_t sweeps;
    char *example;  /* the latest key, safe to print; or NULL */
    GTree *reasons; /* a reason to its count of sweeps, as GPOINTER_TO_SIZE */
} TallyLine;

/* Visits every mapping, in the order of the configuration. */
void tally_each(Tally *tally, void (*visit)(const TallyLine *line, void *data), void *data);

/* Keys and sweeps together. */
uint64_t tally_total(Tally *tally);
