/* What the core has to tell people. Each waits in a GQueue until the reader has shown it. */
#pragma once

#include "cachetail/source/core.h"

/* Takes what the action points to. */
void notices_add(GQueue *notices, ReadAction action);

void notices_log(GQueue *notices, LogLevel level, const char *format, ...) G_GNUC_PRINTF(3, 4);

void notice_free(void *action);
