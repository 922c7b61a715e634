/* The fake clock, what is to happen on it, and the dice. A history depends on nothing else. */
#pragma once

#include "cachetail/base/clock.h"

void agenda_begin(uint64_t seed);

/* Forgets the calls that are still to come, and frees what was kept. */
void agenda_end(void);

int64_t agenda_now(void);
Instant agenda_instant(void);

/* The target that is being run. The models and drivers that each target has to itself, and `setup`,
 * are that one's. A call is made for the target that asked for it. The tail, and the faults of
 * MySQL and the journal, are run for the first. */
#define MOST_TARGETS 2
extern unsigned agenda_target;

typedef void (*AgendaCall)(void *data);

/* Calls for the same time are made in the order in which they were asked for. */
void agenda_after(int64_t delay, AgendaCall call, void *data);

/* Makes the calls up to this time, and leaves the clock there. */
void agenda_run_until(int64_t time);

/* What a thread sleeps on. */
typedef struct {
    AgendaCall call;
    void *data;
    int64_t time;    /* NEVER unless it is set */
    unsigned target; /* for which it rings, whoever sets it */
} Alarm;

/* Has it ring once, at this time unless it is set for an earlier one. */
void alarm_set(Alarm *alarm, int64_t time);

/* Zeroed memory that lasts until the history ends, so that a late call can always look at it. */
void *agenda_keep(size_t size);
#define agenda_new(type) ((type *)agenda_keep(sizeof(type)))

/* Has `data` freed when the history ends, and returns it. */
void *agenda_adopt(void *data, GDestroyNotify free_data);

/* C leaves the order of operands open, so no expression may throw the dice twice. */
uint32_t dice_below(uint32_t limit);
bool dice_percent(unsigned chance);
int64_t dice_between(int64_t least, int64_t most);

/* Like dice_between(), but each order of magnitude is about as likely. `least` is above 0. */
int64_t dice_span(int64_t least, int64_t most);
