/* Asks many servers at once. Each probe runs on a thread of a pool, and posts what it finds to the
 * thread that collects the facts. A probe whose server hangs may outlast the collecting. */
#pragma once

#include "cachetail/base/jsonify.h"
#include "cachetail/config/config.h"

typedef struct ProbeGroup ProbeGroup;
typedef struct StatusProbe StatusProbe;

/* Must call status_probe_finish() once: before it cleans up, since that too may hang. */
typedef void ProbeFunction(StatusProbe *probe, const Config *config, void *subject);

/* Takes `facts`, the object that probes add to. */
ProbeGroup *probe_group_new(const Config *config, json_t *facts);

/* From the group's thread, or from one of its probes. With `kind` and `address` the probe has a
 * line among the `servers`, which says "no answer" until it finishes. */
void probe_group_start(ProbeGroup *group, ProbeFunction *look, void *subject, const char *kind,
                       const char *address);

/* Waits for every probe to finish, or until `deadline`, and returns the facts so far. The group is
 * freed once its probes have ended, by a later call or by status_drain(). All from one thread. */
json_t *probe_group_collect(ProbeGroup *group, int64_t deadline);

ProbeGroup *status_probe_group(const StatusProbe *probe);

/* Takes `facts`, to be merged into the group's. */
void status_probe_post(StatusProbe *probe, json_t *facts);

/* The server is healthy unless there is an `error`. With neither argument, its line is removed. */
void status_probe_finish(StatusProbe *probe, const char *detail, const GError *error);

/* ---- The probes ---- */

void status_ask_journal(ProbeGroup *group, const Config *config);
void status_ask_servers(ProbeGroup *group, const Config *config);
