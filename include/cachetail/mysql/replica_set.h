/* The servers that one entry of mysql.replicas stands for now: every address of a name, or each
 * replica in a network. No login is sent to an address that the entry does not cover. A set belongs
 * to one thread. */
#pragma once

#include "cachetail/mysql/server.h"

typedef struct ReplicaSet ReplicaSet;

/* Both must outlive it. */
ReplicaSet *replica_set_new(const MysqlConfig *config, const Endpoint *entry);
void replica_set_free(ReplicaSet *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ReplicaSet, replica_set_free)

/* Looks the entry up if that is due, and connects. Gives the Servers, which last until the next
 * call; none for a network without replicas. NULL if they are not known, or one is out of reach. */
const GPtrArray *replica_set_connect(ReplicaSet *set, GError **error);

/* After a statement has failed. */
void replica_set_disconnect(ReplicaSet *set);

/* A replica that joined the network after this time may be missing. NEVER for a name. */
int64_t replica_set_listed_at(const ReplicaSet *set);

/* Names, for people, the replicas of the source that mysql.replicas does not cover. None if the
 * file says that no replica is read. */
GStrv replicas_find_unlisted(const MysqlConfig *config, Server *source, GError **error);
