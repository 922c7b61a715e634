/* Whether a server still has all that the tail has acted on. That is more than its position says:
 * keys are published ahead of the checkpoint, and before their transaction has been read to its
 * end. If the server lost those, readers may have cached rows that no longer exist, and the settle
 * pass would wait for ever to see them. */
#pragma once

#include "cachetail/journal/journal.h"
#include "place.h"

typedef struct {
    GPtrArray *ahead;   /* of Position, or NULL */
    bool knows_journal; /* what earlier processes published has been taken into account */
} Continuity;

void continuity_clear(Continuity *continuity);

/* Call when a connection ends. */
void continuity_note(Continuity *continuity, const Place *place);

/* As history_check(). `journal` may be NULL. */
bool continuity_check(Continuity *continuity, const Config *config, Journal *journal,
                      Server *server, const Place *place, char **lost, GError **error);
