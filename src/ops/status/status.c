/* Gathers the facts, and judges them. */
#include "cachetail/ops/status.h"

#include "cachetail/base/clock.h"
#include "status_probes.h"

/* A stage that is further behind than this, beyond `settle` for the settle pass, is a problem. */
#define LATE (10 * SECOND)

#define ADD_PROBLEM(status, ...) \
    json_array_append_new(json_object_get(status, "problems"), jsonify_format(__VA_ARGS__))

static const char *text_at(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

static void judge_servers(json_t *status)
{
    size_t i = 0;
    json_t *server = NULL;
    json_array_foreach (json_object_get(status, "servers"), i, server) {
        const char *error = text_at(server, "error"), *address = text_at(server, "address");
        if (error != NULL && strstr(error, address) != NULL)
            ADD_PROBLEM(status, "%s", error);
        else if (error != NULL)
            ADD_PROBLEM(status, "%s %s: %s", text_at(server, "kind"), address, error);
    }
}

static void judge_lag(json_t *status, const char *stage, const char *name, int64_t limit)
{
    const json_t *lag = json_object_get(json_object_get(status, "lag"), stage);
    int64_t duration = (int64_t)json_real_value(lag) * SECOND;
    g_autofree char *text = duration_format(duration);
    if (duration > limit)
        ADD_PROBLEM(status, "the %s is %s behind", name, text);
}

static void judge_stages(json_t *status, const Config *config)
{
    /* A server that does not answer is the reason for whatever is not known. */
    if (json_array_size(json_object_get(status, "problems")) == 0 &&
        json_is_null(json_object_get(json_object_get(status, "lag"), "tail"))) {
        const char *error = text_at(status, "tail_error");
        ADD_PROBLEM(status, "the tail's lag is not known: %s",
                    error != NULL ? error : "MySQL did not send its binlog in time");
    }
    const char *role = NULL;
    json_t *count = NULL;
    json_object_foreach (json_object_get(status, "processes"), role, count) {
        if (json_is_integer(count) && json_integer_value(count) == 0)
            ADD_PROBLEM(status, "no process has the %s role; start `cachetail run`", role);
    }
    judge_lag(status, "tail", "tail", LATE);
    judge_lag(status, "first", "first pass", LATE);
    judge_lag(status, "settle", "settle pass", LATE + config->settle);
}

static void judge_backlog(json_t *status)
{
    const json_t *sweeps = json_object_get(status, "sweeps");
    if (json_is_true(json_object_get(sweeps, "paused")))
        ADD_PROBLEM(status, "sweeps are paused, until `cachetail sweep resume`");
    if (text_at(sweeps, "error") != NULL)
        ADD_PROBLEM(status, "a sweep is held up: %s", text_at(sweeps, "error"));
    json_int_t letters = json_integer_value(json_object_get(status, "dead_letters"));
    if (letters > 0)
        ADD_PROBLEM(status, "%lld dead letter%s pending; see `cachetail dlq list`", letters,
                    letters == 1 ? " is" : "s are");
    const char *name = NULL;
    json_t *item = NULL;
    json_object_foreach (json_object_get(status, "owed_replicas"), name, item) {
        ADD_PROBLEM(status, "replica %s is behind, and its settle pass has been pending since %s",
                    name, json_string_value(item));
    }
    json_object_foreach (json_object_get(status, "redis_errors"), name, item) {
        ADD_PROBLEM(status, "the service reports: %s", json_string_value(item));
    }
    size_t i = 0;
    json_array_foreach (json_object_get(status, "broken_mappings"), i, item) {
        ADD_PROBLEM(status, "mapping \"%s\" cannot be applied: %s", text_at(item, "mapping"),
                    text_at(item, "error"));
    }
}

json_t *status_gather(const Config *config, int64_t patience)
{
    int64_t deadline = clock_now() + patience;
    ProbeGroup *group = probe_group_new(
        config, json_pack("{ss so sn s[] s{snsn} sn sn sn s{snsnsn} sn sn sn sn sn s[]}", "name",
                          config->name, "time", jsonify_time(clock_wall()), "ok", "problems",
                          "processes", "tail", "apply", "position", "binlog_end", "tail_error",
                          "lag", "tail", "first", "settle", "sweeps", "dead_letters",
                          "owed_replicas", "redis_errors", "broken_mappings", "servers"));
    status_ask_journal(group, config);
    status_ask_servers(group, config);
    json_t *status = probe_group_collect(group, deadline);
    judge_servers(status);
    judge_stages(status, config);
    judge_backlog(status);
    json_object_set_new(status, "ok",
                        json_boolean(json_array_size(json_object_get(status, "problems")) == 0));
    return status;
}
