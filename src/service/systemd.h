/* What the service tells systemd, and the health that its listener reports. */
#pragma once

#include "cachetail/service/service.h"

typedef struct {
    int64_t watchdog_interval; /* or 0 */
    char *status;              /* as last sent */
    uint64_t tables_read;
} Systemd;

Systemd systemd_begin(void);

/* Gives what is still to be sent a moment to go. */
void systemd_clear(Systemd *systemd);

/* Sends a notification such as "READY=1", in order, and never blocks. */
void systemd_say(const char *message);

/* Feeds the watchdog unless a thread is stuck. Returns how long the caller may sleep at most. */
int64_t systemd_look_after(const Systemd *systemd, const Config *config, bool is_running);

/* Before READY=1: asks for more time, if tables have been read since the last call. */
void systemd_extend_start(Systemd *systemd);

/* The line that `systemctl status` shows: the lag, and what else is wrong. `remark` may be NULL. */
void systemd_show_status(Systemd *systemd, const ServicePlan *plan, const char *remark);

void systemd_say_reloading(void);
