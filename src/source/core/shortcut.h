/* The first pass, before the journal. A process with both roles deletes a commit's keys at once,
 * and their record says so, which spares them the journal's round trip and sync. Nothing rests on
 * it: a key that Redis has not acknowledged gets its first pass from the journal, and the settle
 * pass always comes from there. */
#pragma once

#include "lookup_queue.h"

typedef struct Shortcut Shortcut;

/* How far one batch has taken the shortcut. It starts zeroed. */
typedef struct {
    size_t seen;        /* keys of the batch */
    size_t offered;     /* of those, in the last offer */
    size_t taken;       /* in all */
    uint64_t first;     /* the number that the first one was given */
    bool closed;        /* no more will be offered */
    size_t passed_keys; /* these two have been looked at for an early pass */
    size_t passed_sweeps;
    size_t lookup_runs; /* that have begun before it was closed */
    bool has_left_some; /* which wait for the journal */
} ShortcutProgress;

/* NULL if this process has none. */
Shortcut *shortcut_new(const SourceSetup *setup);
void shortcut_free(Shortcut *shortcut);

/* Gives a READ_DELETE_EARLY for the batch's new keys that need only a delete, if it has any.
 * `shortcut` may be NULL. `time` is their commit's. */
bool shortcut_offer(Shortcut *shortcut, ShortcutProgress *early, const Batch *batch, int64_t time,
                    ReadAction *action);
void shortcut_take_answer(ShortcutProgress *early, ChangeSet *changes, bool taken, uint64_t first);

/* Redis has acknowledged the first `count` of the keys that were taken. */
void shortcut_mark_gone(const Shortcut *shortcut, ShortcutProgress *early, Batch *batch,
                        size_t count);

/* What needs more than a delete, or had to be looked up, gets an early pass from the apply role's
 * core instead. Nobody hears how that went, so the journal's first pass follows all the same. */
bool shortcut_has_more_to_pass(const ShortcutProgress *early, const Batch *batch);

/* Gives a PUBLISH_PASS_EARLY for what the lookups have found, and for what is new in `changes`
 * unless that is NULL; if there is any. */
bool shortcut_next_pass(Shortcut *shortcut, ShortcutProgress *early, ChangeSet *changes,
                        LookupQueue *lookups, PublishAction *action);
