/* Samples Redis every `coverage_every`, for the gauges and the log, on a thread of its own. */
#pragma once

#include "cachetail/config/config.h"

typedef struct CoverageWatch CoverageWatch;

/* NULL if it is never to. */
CoverageWatch *coverage_watch_start(const Config *config);

/* Of several processes only one should sample. None begins until it is told that it may. */
void coverage_watch_allow(CoverageWatch *watch, bool allowed);

void coverage_watch_stop(CoverageWatch *watch);
