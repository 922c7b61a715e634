/* A role is a consumer group, used only for its election: its members fetch nothing.
 *
 * Joining takes three seconds on a default broker, and six after a crash, while the dead member's
 * session runs out. So a process that finds no other live member starts on everything at once, and
 * takes what the group gives it when that comes. */
#include "kafka.h"

#include "cachetail/base/log.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

typedef struct {
    JournalClaim base;
    Waker *waker;
    char *group;
    char *machine; /* what precedes the pid in the client ids of processes that we can see */
    rd_kafka_t *client;
    Worker *worker;
    const KafkaTopic *topic; /* whose partitions the group deals out */
    enum {
        JOINING,
        HEAD_START, /* joining, and holding everything meanwhile */
        MEMBER,
        REFUSED,
    } state;
} KafkaClaim;

static KafkaJournal *journal_of(const KafkaClaim *claim)
{
    return (KafkaJournal *)claim->base.journal;
}

static void hold_all(KafkaClaim *claim, bool held)
{
    for (unsigned i = 0; i < claim->topic->partitions; i++)
        claim->base.held[i] = held;
    waker_wake(claim->waker);
}

/* Every election starts by revoking everything. Work goes on until its outcome is known, since two
 * holders at once do no harm. */
static void take_rebalance(KafkaClaim *claim, rd_kafka_event_t *event)
{
    if (rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS) {
        rd_kafka_topic_partition_list_t *dealt = rd_kafka_event_topic_partition_list(event);
        for (unsigned i = 0; i < claim->topic->partitions; i++)
            claim->base.held[i] =
                rd_kafka_topic_partition_list_find(dealt, claim->topic->name, (int32_t)i) != NULL;
        claim->state = MEMBER;
        waker_wake(claim->waker);
        g_autoptr(rd_kafka_topic_partition_list_t) none = rd_kafka_topic_partition_list_new(0);
        rd_kafka_assign(claim->client, none);
        return;
    }
    if (rd_kafka_assignment_lost(claim->client)) {
        claim->state = JOINING;
        hold_all(claim, false);
    }
    rd_kafka_assign(claim->client, NULL);
}

static void take_error(KafkaClaim *claim, rd_kafka_resp_err_t cause)
{
    if (cause <= 0)
        return; /* the client's own, which it has logged */
    log_error("Kafka: cannot join the group %s: %s; docs/journal.md says what it needs",
              claim->group, rd_kafka_err2str(cause));
    /* There will be no election, and every process would keep its head start. */
    if (claim->state != MEMBER && (cause == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED ||
                                   cause == RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT ||
                                   cause == RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL)) {
        claim->state = REFUSED;
        hold_all(claim, false);
    }
}

/* Whether a member of the group is another process that may be alive. Only one on this machine can
 * be known to have died. */
static bool is_rival(const KafkaClaim *claim, const char *client_id)
{
    const char *machine = strstr(client_id, claim->machine);
    if (machine == NULL)
        return true;
    pid_t pid = (pid_t)g_ascii_strtoll(machine + strlen(claim->machine), NULL, 10);
    return pid <= 0 || (pid != getpid() && (kill(pid, 0) == 0 || errno != ESRCH));
}

/* Counts the group's members: all of them, or with `claim` only its rivals. A coordinator refuses
 * while it loads its groups, as it does after an election and when the first group is joined. */
static rd_kafka_resp_err_t count_members(KafkaJournal *kafka, const char *name,
                                         const KafkaClaim *claim, int64_t patience, unsigned *count)
{
    int64_t deadline = clock_now() + patience;
    rd_kafka_resp_err_t cause;
    do {
        const struct rd_kafka_group_list *found = NULL;
        cause = rd_kafka_list_groups(kafka->producer, name, &found, KAFKA_SLICE_MS);
        *count = 0;
        for (int i = 0; cause == 0 && i < found->group_cnt; i++) {
            const struct rd_kafka_group_info *group = &found->groups[i];
            cause = group->err;
            for (int j = 0; j < group->member_cnt; j++)
                *count += claim == NULL || is_rival(claim, group->members[j].client_id);
        }
        if (found != NULL)
            rd_kafka_group_list_destroy(found);
    } while (cause != 0 && kafka_try_again(kafka, cause, deadline));
    return cause;
}

static void try_head_start(KafkaClaim *claim)
{
    unsigned rivals = 0;
    if (count_members(journal_of(claim), claim->group, claim, SECOND, &rivals) == 0 &&
        rivals == 0) {
        claim->state = HEAD_START;
        hold_all(claim, true);
    }
}

static void keep_claim(Worker *worker, void *data)
{
    KafkaClaim *claim = data;
    rd_kafka_queue_t *queue = rd_kafka_queue_get_consumer(claim->client);
    rd_kafka_queue_cb_event_enable(queue, kafka_wake, worker_waker(worker));
    int64_t pause = 0;
    do {
        for (rd_kafka_event_t *event; (event = rd_kafka_queue_poll(queue, 0)) != NULL;) {
            if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_REBALANCE)
                take_rebalance(claim, event);
            else
                take_error(claim, rd_kafka_event_error(event));
            rd_kafka_event_destroy(event);
        }
        if (claim->state == JOINING)
            try_head_start(claim);
        pause = claim->state == JOINING ? SECOND / 2 : 5 * SECOND;
    } while (worker_wait(worker, clock_now() + pause));
    rd_kafka_queue_cb_event_enable(queue, NULL, NULL);
    rd_kafka_queue_destroy(queue);
}

static bool join(KafkaClaim *claim, GError **error)
{
    KafkaJournal *kafka = journal_of(claim);
    /* Partitions are dealt in the order of these ids, so a newcomer does not unseat the tail. */
    g_autofree char *client_id = g_strdup_printf("cachetail-%" G_GINT64_FORMAT "%s%d", clock_wall(),
                                                 claim->machine, getpid());
    rd_kafka_conf_t *settings = rd_kafka_conf_dup(kafka->settings);
    kafka_set(settings, "group.id", claim->group);
    kafka_set(settings, "client.id", client_id);
    rd_kafka_conf_set_events(settings, RD_KAFKA_EVENT_REBALANCE);
    claim->client = kafka_client_new(kafka, RD_KAFKA_CONSUMER, settings, error);
    if (claim->client == NULL)
        return false;
    rd_kafka_poll_set_consumer(claim->client);
    g_autoptr(rd_kafka_topic_partition_list_t) topics = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(topics, claim->topic->name, RD_KAFKA_PARTITION_UA);
    rd_kafka_resp_err_t cause = rd_kafka_subscribe(claim->client, topics);
    return cause == 0 || kafka_fail(kafka, error, "join", claim->group, cause);
}

static char *name_group(const Journal *journal, Role role)
{
    return g_strjoin(".", ((const KafkaJournal *)journal)->name, store_role_name(role),
                     role == ROLE_APPLY ? journal->target : NULL, NULL);
}

bool kafka_count_claims(Journal *journal, Role role, unsigned *count, GError **error)
{
    KafkaJournal *kafka = (KafkaJournal *)journal;
    g_autofree char *group = name_group(journal, role);
    rd_kafka_resp_err_t cause = count_members(kafka, group, NULL, STORE_PATIENCE, count);
    return cause == 0 || kafka_fail(kafka, error, "describe", group, cause);
}

JournalClaim *kafka_claim(Journal *journal, Role role, Waker *waker, GError **error)
{
    g_autofree char *namespace = g_file_read_link("/proc/self/ns/pid", NULL);
    KafkaClaim *claim = g_new(KafkaClaim, 1);
    *claim = (KafkaClaim){
        .base = {journal, g_new0(atomic_bool, journal->partitions)},
        .waker = waker,
        .group = name_group(journal, role),
        .machine = g_strdup_printf("-%s-%08x-", g_get_host_name(),
                                   namespace != NULL ? g_str_hash(namespace) : g_random_int()),
        .topic =
            &((KafkaJournal *)journal)->topics[role == ROLE_TAIL ? TOPIC_STATE : TOPIC_RECORDS],
    };
    if (!join(claim, error)) {
        kafka_claim_free(&claim->base);
        return NULL;
    }
    try_head_start(claim);
    claim->worker = worker_start("claim", keep_claim, claim);
    return &claim->base;
}

void kafka_claim_free(JournalClaim *base)
{
    KafkaClaim *claim = (KafkaClaim *)base;
    worker_join(claim->worker);
    if (claim->client != NULL)
        rd_kafka_destroy(claim->client); /* leaves the group, so the others need not wait */
    g_free(claim->group);
    g_free(claim->machine);
    g_free(claim->base.held);
    g_free(claim);
}
