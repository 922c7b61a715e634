/* Tries a configuration against its servers, and writes nothing to any of them. */
#pragma once

#include "cachetail/config/config.h"
#include "cachetail/ops/report.h"

/* Goes on after each problem, as far as it can. `offline` connects to nothing. */
void check_config(const Config *config, bool offline, Report *report);
