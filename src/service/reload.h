/* Reads the configuration file again and tries it out, while the roles go on with the settings that
 * they have. */
#pragma once

#include "cachetail/base/pool.h"
#include "cachetail/service/service.h"

typedef struct {
    Task task;
    const Config *running;
    const ServicePlan *plan;
    /* When it comes back: the new settings, or a line for each reason to keep the old ones. */
    Config *config;
    GError *error;
} ReloadTask;

/* The `run` of a ReloadTask. */
void reload_run(Task *task, Worker *worker, void *context);
