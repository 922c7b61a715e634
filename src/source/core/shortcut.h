/* The first pass, before the journal. A process with both roles deletes a commit's keys at once,
 * and their record says so, which spares them the journal's round trip and sync. Nothing rests on
 * it: a key that Redis has not acknowledged gets its first pass from the journal, and the settle
 * pass always comes from there. */
#pragma once

#include "cachetail/source/core.h"

typedef struct Shortcut Shortcut;

/* How far one batch has taken the shortcut. It starts zeroed. */
typedef struct {
    size_t seen;    /* keys of the batch */
    size_t offered; /* of those, in the last offer */
    size_t taken;   /* in all */
    uint64_t first; /* the number that the first one was given */
    bool closed;    /* no more will be offered */
} ShortcutProgress;

/* NULL, which the other calls accept, if the process cannot take the shortcut. */
Shortcut *shortcut_new(const SourceSetup *setup);
void shortcut_free(Shortcut *shortcut);

/* The keys that are new in the batch and need only a delete, progress->offered of them; or NULL. */
const BatchEntry *shortcut_offer(Shortcut *shortcut, const Batch *batch,
                                 ShortcutProgress *progress);
void shortcut_answer(Batch *batch, ShortcutProgress *progress, bool taken, uint64_t first);

/* Whether all the keys that it has seen were taken, and there were some. */
bool shortcut_took_all(const ShortcutProgress *progress);

/* Marks the first `gone` of the keys that were taken as deleted. */
void shortcut_mark_gone(const Shortcut *shortcut, Batch *batch, size_t gone);
