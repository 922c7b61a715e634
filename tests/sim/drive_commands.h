/* An operator's commands. `wait` runs the real decisions of both its halves. */
#pragma once

#include "promise.h"

typedef enum {
    WAIT_RUNNING,
    WAIT_PROVED, /* and checked */
    WAIT_FAILED,
} WaitOutcome;

typedef struct {
    WaitOutcome outcome;
    char pending[300]; /* what it last found still to happen */
} WaitReport;

/* The report lasts as long as the history. */
const WaitReport *command_wait(int64_t timeout, bool only_users);

void command_replay_letters(void);
void command_start_sweep(void);

/* False if the journal has failed. */
bool command_pause_sweeps(bool pauses);
