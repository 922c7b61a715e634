/* What a node's watermark says, and what follows from finding it. docs/internals/watermark.md
 * gives the reasons for these rules. */
#pragma once

#include "cachetail/target/jobs.h"

typedef struct {
    int64_t settled;      /* the keys before this offset are deleted, or are dead letters */
    int64_t sweeps_from;  /* the sweeps before this one have ended */
    int64_t owed_from;    /* nothing before this one is pending for a replica, or for a late pass */
    int64_t repayments;   /* how many ranges had been applied again for those */
    int64_t recovery_end; /* all that holds only once partition 0 has swept up to this offset */
    int64_t term;         /* see terms.h; 0 from releases that had none */
} Watermark;

typedef struct Terms Terms;

/* The caller frees it. */
char *watermark_format(const char *journal, const Watermark *watermark);

/* False if it is not a watermark of this journal. */
bool watermark_parse(const char *text, const char *journal, Watermark *watermark);

/* Whether `old` still says all that `next` does of the records before `acknowledged`. */
bool watermark_is_current(const Watermark *old, const Watermark *next, int64_t acknowledged);

/* What we last knew of a node, and what it says now. */
typedef struct {
    const char *journal;
    const Terms *terms;
    int64_t repayments; /* those that have begun */
    int64_t recovery_end;
    /* At the first look since the partition was taken up, where the journal ended then; or NEVER.
     */
    int64_t resumed_end;

    const char *old_identity;  /* "" if it has never been seen */
    const char *old_watermark; /* "" if it had none */
    char *const *old_copies;   /* as in ProbeJob */
    int64_t acknowledged;      /* it has done work for records before this offset */
    bool is_new; /* it cannot have lost anything: new to us, or healthy under another label */
    const char *swept_for;  /* the last foreign watermark that it was swept for, or NULL */
    bool may_have_migrated; /* its watermark may be another node's, that came with its slot or its
                               name */

    const char *identity;
    const char *watermark; /* "" if it has none, and NULL if we may not read it */
    char *const *copies;
    bool has_inherited_mark; /* it has a mark of our source, though we have never written to it */
} WatermarkEvidence;

/* Each calls for no less than the one before. */
typedef enum {
    WATERMARK_HEALTHY,
    WATERMARK_REWIND,
    WATERMARK_VANISHED,   /* sweep: another server, and nothing says how far back it is */
    WATERMARK_SHARD_LOST, /* sweep: the same, of a hidden shard */
    WATERMARK_UNSWEPT,    /* sweep: the watermark relies on a sweep that we know nothing of */
    WATERMARK_FOREIGN,    /* sweep: the watermark is another journal's */
    WATERMARK_INHERITED,  /* sweep all nodes: another journal has followed our source before */
    WATERMARK_RESTORED,   /* sweep all nodes: the journal has gone back in time */
} WatermarkVerdictKind;

typedef struct {
    WatermarkVerdictKind kind;
    /* To rewind, apply the keys and the sweeps from these offsets up to `acknowledged`. */
    int64_t keys_from;
    int64_t sweeps_from;
    const char *watermark; /* that it rests on: the evidence's own, or one of its copies */
    bool has_rival;        /* another journal's worker keeps writing the same key */
} WatermarkVerdict;

/* Where there are copies, it goes by the one that is furthest behind. */
WatermarkVerdict watermark_judge(const WatermarkEvidence *evidence);
