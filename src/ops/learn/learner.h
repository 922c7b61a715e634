/* What the steps of learn() share. */
#pragma once

#include "cachetail/ops/learn.h"
#include "table_reader.h"

typedef struct {
    const Coverage *coverage;
    const LearnSetup *setup;
    Learning *learning;
    GHashTable *names;   /* of mappings, that are taken */
    TableReader *reader; /* NULL until it is needed */
} Learner;

/* Takes the texts. */
Proposal *learner_propose(Learner *learner, char *entry, char *evidence, char *doubt);

/* Adds the proposal to the lesson of line number `line`, unless it is there. */
void learner_attach(Learner *learner, size_t line, Proposal *proposal);

Lesson *learner_lesson(const Learner *learner, size_t line);
TableReader *learner_reader(Learner *learner, GError **error);

/* ---- The steps, in order ---- */

/* Applications that have a preset, and django-cacheops. */
bool learn_frameworks(Learner *learner, GError **error);
bool learn_cacheops(Learner *learner, GError **error);

/* The families that those leave. */
bool learn_families(Learner *learner, GError **error);
