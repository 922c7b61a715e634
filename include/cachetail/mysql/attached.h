/* The replicas that a source reports. Any reader of the binlog may look like one, and may claim any
 * address. */
#pragma once

#include "cachetail/mysql/server.h"

typedef struct {
    char *server_id; /* "" if the account may not see it */
    unsigned port;   /* or 0, likewise */
    char **hosts;    /* it is on one of these; the source does not always tell which */
} AttachedReplica;

/* Of AttachedReplica. cachetail's own readers are left out. */
GPtrArray *attached_list(Server *source, GError **error);

/* "host:port", as for mysql.replicas; or NULL if the host is not known. The caller frees it. */
char *attached_address(const AttachedReplica *replica, unsigned default_port);
