/* The process that `cachetail run` or `serve` is: its roles, its signals, and what it tells
 * systemd. */
#pragma once

#include "cachetail/source/tally.h"

typedef struct {
    bool tail;
    bool apply;
    bool serve; /* alone */
    /* A dry run: only the tail runs, and it counts here instead of opening the journal. */
    Tally *tally;
    void (*tick)(void *data); /* called about once a second, or NULL */
    void *data;
} ServicePlan;

/* Both commands may run on one host from one file, so each has its own address. */
static inline const Endpoints *service_metrics(const Config *config, const ServicePlan *plan)
{
    return plan->serve ? &config->serve.metrics : &config->metrics;
}

/* Runs until SIGTERM or SIGINT. It outlasts any outage, and fails only on an ERROR_CONFIG.
 * SIGHUP reads config->path again, except in a dry run, which it ends. */
bool service_run(const Config *config, const ServicePlan *plan, GError **error);
