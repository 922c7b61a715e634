/* The process that `cachetail run` is: its roles, its signals, and what it tells systemd. */
#pragma once

#include "cachetail/tail/tally.h"

typedef struct {
    bool tail;
    bool apply;
    /* A dry run: only the tail runs, and it counts here instead of opening the journal. */
    Tally *tally;
    void (*tick)(void *data); /* called about once a second, or NULL */
    void *data;
} ServicePlan;

/* Runs until SIGTERM or SIGINT. It outlasts any outage, and fails only on an ERROR_CONFIG.
 * SIGHUP reads config->path again, except in a dry run. */
bool service_run(const Config *config, const ServicePlan *plan, GError **error);
