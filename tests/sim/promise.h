/* What cachetail promises, checked against the models. A check that fails ends the process. The
 * check that no foreign key is deleted is in model_redis.c, where keys are deleted. */
#pragma once

#include "cachetail/journal/record.h"
#include "keyspace.h"

/* For all targets. */
void promise_begin(void);

/* The target has just been added. Its first start evicts nothing, so earlier commits do not count.
 */
void promise_pass_over_commits(void);

/* ---- No key is stale ---- */

typedef struct {
    int64_t began;        /* a later rollback is not this wait's fault */
    unsigned last_commit; /* that the source showed then */
    bool only_masters;    /* of Redis */
    bool only_users;      /* it waits for the mapping "user" alone */
    bool all_passes;      /* it covers readers that are quicker than the last delay */
} WaitScope;

WaitScope promise_scope_now(void);

/* NULL, or which key is stale. The caller frees it. */
char *promise_find_stale(WaitScope scope);

/* Retention drops this record. A sweep takes its place, but nothing is left to say what that must
 * wait for. So its keys are outside the promise for the commits that some server does not show yet.
 */
void promise_note_dropped(const Pb__Record *record);

/* A proof that began before a mapping left the file no longer covers it: recoveries pass it by. */
void promise_note_cart_left(void);

/* The tail had passed on some of the commits that have just been lost, so it must notice. */
void promise_expect_undoing(void);

/* NULL, or which key holds what only such a commit wrote. The caller frees it. */
char *promise_find_lost_value(void);

/* The record has had its first pass. Unless the target's Redis has had a fault, none of its keys is
 * left from before its commits. */
void promise_check_first_pass(const Pb__Record *record);
void promise_note_redis_fault(void);

/* ---- Nothing is evicted without a cause ---- */

/* Something has happened after which cachetail may sweep for this cause, or for any. The
 * tail's causes count for every target, and the rest for this one. */
void promise_allow_sweeps(Pb__Sweep__Cause cause);
void promise_allow_all_sweeps(void);
void promise_allow_rewinds(void);

void promise_check_sweep(Pb__Sweep__Cause cause, const char *reason);
void promise_check_scan(void);
void promise_check_rewind(const char *message);

/* ---- It goes quiet ---- */

/* An append, or a job that deletes or scans. */
void promise_note_work(void);
int64_t promise_last_work(void);
