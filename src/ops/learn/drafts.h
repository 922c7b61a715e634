/* The mappings that verdicts call for, until it is known which other keys they must spare. */
#pragma once

#include "cachetail/ops/verdict.h"
#include "learner.h"

typedef struct Drafts Drafts;

Drafts *drafts_new(Learner *learner);
void drafts_free(Drafts *drafts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Drafts, drafts_free)

/* For the family of line number `line`: all of it, or only some of its keys. */
void drafts_add(Drafts *drafts, size_t line, const Verdict *verdict, bool is_for_all);

/* Makes them proposals, and settles the lessons. */
void drafts_propose(Drafts *drafts);
