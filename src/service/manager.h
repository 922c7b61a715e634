/* What the service tells systemd, and the health that its listener reports. */
#pragma once

#include "cachetail/service/service.h"

typedef struct {
    int64_t watchdog_interval; /* or 0 */
    char *status;              /* as last sent */
    uint64_t tables_read;
} Manager;

Manager manager_begin(void);

/* Gives what is still to be sent a moment to go. */
void manager_clear(Manager *manager);

/* Sends a notification such as "READY=1", in order, and never blocks. */
void manager_say(const char *message);

/* Feeds the watchdog unless a thread is stuck. Returns how long the caller may sleep at most. */
int64_t manager_look_after(const Manager *manager, const Config *config, bool is_running);

/* Before READY=1: asks for more time, if tables have been read since the last call. */
void manager_extend_start(Manager *manager);

/* The line that `systemctl status` shows: the lag, and what else is wrong. `remark` may be NULL. */
void manager_show_status(Manager *manager, const ServicePlan *plan, const char *remark);

void manager_say_reloading(void);
