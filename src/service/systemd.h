/* What the service tells systemd. Only for the main thread, and no call blocks it. */
#pragma once

#include "cachetail/service/service.h"

/* Once. If the process was not started by systemd, nothing is sent. */
void systemd_open(void);

/* Gives what is still to be sent a moment to go. */
void systemd_close(void);

/* Sends a notification such as "READY=1". They arrive in order. */
void systemd_say(const char *message);
void systemd_say_reloading(void);

/* How often the watchdog should be fed, or NEVER. */
int64_t systemd_watchdog_period(void);
void systemd_feed_watchdog(void);

/* Before READY=1: asks for more time, if tables have been read since the last call. */
void systemd_extend_start(void);

/* The line that `systemctl status` shows: a summary of the metrics, and `remark` unless NULL. */
void systemd_show_status(const ServicePlan *plan, const char *remark);
