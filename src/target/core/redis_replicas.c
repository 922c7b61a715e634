#include "redis_replicas.h"

#include "cachetail/base/message.h"

#include "progress.pb-c.h"

/* The progresses that are set aside are numbered, over all partitions. A probe's mark is the number
 * of the last one before it was sent. */
uint64_t redis_replicas_mark(const Target *target)
{
    return target->progresses_set_aside;
}

static bool may_have_replicas(const Node *node)
{
    return node->replicas.arrival == 0 || node->replicas.slowest[0] != '\0';
}

/* A replica that may lack what that progress stands for: its address, or "" if a node has yet to
 * say which it has. Otherwise NULL. */
static const char *find_lagging(const Target *target, uint64_t number)
{
    for (size_t i = 0; i < nodes_count(target); i++) {
        const Node *node = nodes_at(target, (int)i);
        if (may_have_replicas(node) && node->replicas.reached < number)
            return node->replicas.slowest;
    }
    return nodes_topology(target) == NULL ? "" : NULL;
}

void redis_replicas_take(Target *target, Node *node, uint64_t mark, const RedisReplication *found)
{
    NodeReplicas *replicas = &node->replicas;
    bool had_replicas = may_have_replicas(node);
    /* An offset means nothing on another server. */
    if (replicas->arrival == node->arrival && found->acknowledged >= replicas->goal_offset)
        replicas->reached = MAX(replicas->reached, replicas->goal);
    if (found->slowest[0] == '\0' || found->acknowledged >= found->offset)
        replicas->reached = MAX(replicas->reached, mark);
    if (replicas->arrival != node->arrival || replicas->goal <= replicas->reached) {
        replicas->goal = mark;
        replicas->goal_offset = found->offset;
    }
    replicas->arrival = node->arrival;
    g_strlcpy(replicas->slowest, found->slowest, sizeof replicas->slowest);

    for (Partition *each = NULL; partition_next(target, &each);) {
        each->has_changed |= had_replicas != may_have_replicas(node);
        if (each->set_aside == NULL || find_lagging(target, each->set_aside_number) != NULL)
            continue;
        g_clear_pointer(&each->replicated, g_bytes_unref);
        each->replicated = g_steal_pointer(&each->set_aside);
        each->has_changed = true;
    }
}

bool redis_replicas_want_probe(Target *target, const Node *node)
{
    const NodeReplicas *replicas = &node->replicas;
    return replicas->slowest[0] != '\0' && replicas->reached < target->progresses_set_aside &&
           is_due(target, replicas->asked_at + BUSY_INTERVAL);
}

void redis_replicas_save(Target *target, Partition *partition, GString *progress)
{
    const char *any = find_lagging(target, UINT64_MAX);
    if (any == NULL)
        return;
    Bytes replicated =
        partition->replicated != NULL ? bytes_of_block(partition->replicated) : bytes_of_text("");
    if (partition->set_aside == NULL && !bytes_equal(replicated, bytes_of_string(progress))) {
        partition->set_aside = g_bytes_new(progress->str, progress->len);
        partition->set_aside_number = ++target->progresses_set_aside;
    }
    const char *lagging = find_lagging(target, partition->set_aside_number);
    Pb__Replicated message = PB__REPLICATED__INIT;
    message.progress = (ProtobufCBinaryData){replicated.len, (uint8_t *)replicated.data};
    message.slowest = (char *)(lagging != NULL ? lagging : any);
    Pb__Progress piece = PB__PROGRESS__INIT;
    piece.replicated = &message;
    message_append(progress, &piece.base);
}
