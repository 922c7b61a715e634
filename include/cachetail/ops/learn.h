/* Proposes mappings for the families that nothing covers, from what their values hold. It only
 * reads, and none of its texts shows a value. They are all safe to print. */
#pragma once

#include "cachetail/ops/coverage.h"

typedef struct {
    char *entry; /* for `mappings`, on one line */
    char *evidence;
    char *doubt; /* NULL if it is sure */
} Proposal;

/* What was learnt of one family. */
typedef struct {
    GPtrArray *proposals; /* borrowed */
    const char *remark;   /* such as "looks like sessions"; or NULL */
    bool is_settled;      /* the sure proposals and `unmapped` would cover all of it */
} Lesson;

typedef struct {
    GPtrArray *proposals; /* each once */
    GArray *lessons;      /* of Lesson: one for each line that nothing covers */
    GPtrArray *unmapped;  /* globs of keys that are known to need no mapping */
    size_t missed;        /* tables that could not be searched in full */
} Learning;

typedef struct {
    const Config *config; /* the names of its mappings, if it has any, are avoided */
    Server *source;       /* its statements get a time limit */
    CacheReader *cache;
    const GPtrArray *tables; /* of TableName: those to search */
    /* Whether a sure proposal may have a key with no varying part, and so show that key. */
    bool may_show_keys;
} LearnSetup;

/* After coverage_describe(). */
Learning *learn(const Coverage *coverage, const LearnSetup *setup, GError **error);
void learning_free(Learning *learning);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Learning, learning_free)

/* Appends the proposal as lines of `mappings`, each after `indent`. A doubtful one is a comment. */
void proposal_append(GString *out, const Proposal *proposal, const char *indent);

/* Those of the TableNames that `wanted` names, as DATABASE or DATABASE.TABLE with * for any text;
 * or, if that list is empty, all that are not the server's own. The array borrows them. */
GPtrArray *tables_select(const GPtrArray *all, const char *const *wanted, bool folds_names,
                         GError **error);
