#include "status_probes.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/pool.h"
#include "cachetail/ops/status.h"

#include <stdatomic.h>

#define DRAIN_PATIENCE (300 * MILLISECOND)
/* Enough for the largest cluster, so that no server's probe waits behind another's that hangs. */
#define MOST_THREADS 1100

struct ProbeGroup {
    const Config *config;
    Waker *waker;
    Pool *pool;
    Mailbox *news;     /* of ProbeNews */
    Mailbox *returned; /* of StatusProbe, once it has cleaned up too */
    atomic_uint started;

    /* The collecting thread's. */
    json_t *facts;
    unsigned unfinished;
    GPtrArray *ended; /* of StatusProbe; kept, since news may still point to them */
};

struct StatusProbe {
    Task task;
    ProbeGroup *group;
    ProbeFunction *look;
    void *subject;
    json_t *line; /* among the servers, or NULL; only the collecting thread uses it */
};

typedef enum {
    NEWS_STARTED,  /* with the probe's line, or NULL */
    NEWS_FACTS,    /* with facts to merge */
    NEWS_FINISHED, /* with changes to the line, or NULL to remove it */
} ProbeNewsKind;

typedef struct {
    ProbeNewsKind kind;
    StatusProbe *probe;
    json_t *json;
} ProbeNews;

/* Groups that have been collected, and are not yet freed. */
static GSList *collected;

ProbeGroup *probe_group_new(const Config *config, json_t *facts)
{
    Waker *waker = waker_new();
    ProbeGroup *group = g_new(ProbeGroup, 1);
    *group = (ProbeGroup){
        .config = config,
        .waker = waker,
        .pool = pool_new(&(PoolSetup){.name = "probe", .most_threads = MOST_THREADS}),
        .news = mailbox_new(waker),
        .returned = mailbox_new(waker),
        .facts = facts,
        .ended = g_ptr_array_new_with_free_func(g_free),
    };
    return group;
}

/* ---- On any thread ---- */

static void post(StatusProbe *probe, ProbeNewsKind kind, json_t *json)
{
    mailbox_post(probe->group->news, g_memdup2(&(ProbeNews){kind, probe, json}, sizeof(ProbeNews)));
}

static void run_probe(Task *task, Worker *worker G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
    StatusProbe *probe = (StatusProbe *)task;
    probe->look(probe, probe->group->config, probe->subject);
}

void probe_group_start(ProbeGroup *group, ProbeFunction *look, void *subject, const char *kind,
                       const char *address)
{
    StatusProbe *probe = g_new(StatusProbe, 1);
    *probe = (StatusProbe){.task = {.run = run_probe, .reply = group->returned},
                           .group = group,
                           .look = look,
                           .subject = subject};
    json_t *line = NULL;
    if (kind != NULL)
        line = json_pack("{ss so sb sn ss}", "kind", kind, "address", jsonify_text(address), "ok",
                         false, "detail", "error", "no answer in time");
    post(probe, NEWS_STARTED, line);
    group->started++;
    pool_submit(group->pool, &probe->task);
}

ProbeGroup *status_probe_group(const StatusProbe *probe)
{
    return probe->group;
}

void status_probe_post(StatusProbe *probe, json_t *facts)
{
    post(probe, NEWS_FACTS, facts);
}

void status_probe_finish(StatusProbe *probe, const char *detail, const GError *error)
{
    json_t *changes = NULL;
    if (detail != NULL || error != NULL)
        changes = json_pack("{sb so so}", "ok", error == NULL, "detail", jsonify_text(detail),
                            "error", jsonify_text(error != NULL ? error->message : NULL));
    post(probe, NEWS_FINISHED, changes);
}

/* ---- On the collecting thread ---- */

static void remove_line(json_t *servers, const json_t *line)
{
    for (size_t i = json_array_size(servers); i-- > 0;)
        if (json_array_get(servers, i) == line)
            json_array_remove(servers, i);
}

static void take_news(ProbeGroup *group)
{
    json_t *servers = json_object_get(group->facts, "servers");
    for (ProbeNews *news; (news = mailbox_take(group->news)) != NULL; g_free(news)) {
        json_auto_t *json = news->json;
        switch (news->kind) {
        case NEWS_STARTED:
            group->unfinished++;
            news->probe->line = json;
            if (json != NULL)
                json_array_append(servers, json);
            break;
        case NEWS_FACTS:
            json_object_update_recursive(group->facts, json);
            break;
        case NEWS_FINISHED:
            group->unfinished--;
            if (json != NULL)
                json_object_update(news->probe->line, json);
            else
                remove_line(servers, news->probe->line);
            break;
        }
    }
}

/* Returns false if a probe still runs at `deadline`. */
static bool free_once_ended(ProbeGroup *group, int64_t deadline)
{
    for (;;) {
        for (StatusProbe *probe; (probe = mailbox_take(group->returned)) != NULL;)
            g_ptr_array_add(group->ended, probe);
        if (group->ended->len == group->started)
            break;
        if (!waker_wait(group->waker, deadline))
            return false;
    }
    pool_free(group->pool);
    take_news(group);
    mailbox_free(group->news);
    mailbox_free(group->returned);
    waker_free(group->waker);
    json_decref(group->facts);
    g_ptr_array_unref(group->ended);
    g_free(group);
    return true;
}

static void free_ended_groups(int64_t deadline)
{
    g_autoptr(GSList) groups = g_steal_pointer(&collected);
    for (const GSList *link = groups; link != NULL; link = link->next)
        if (!free_once_ended(link->data, deadline))
            collected = g_slist_prepend(collected, link->data);
}

json_t *probe_group_collect(ProbeGroup *group, int64_t deadline)
{
    do
        take_news(group);
    while (group->unfinished > 0 && waker_wait(group->waker, deadline));
    json_t *facts = json_deep_copy(group->facts);
    collected = g_slist_prepend(collected, group);
    free_ended_groups(0);
    return facts;
}

bool status_drain(void)
{
    free_ended_groups(clock_now() + DRAIN_PATIENCE);
    return collected == NULL;
}
