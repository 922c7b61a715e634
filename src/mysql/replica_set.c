#include "cachetail/mysql/replica_set.h"

#include "cachetail/base/error.h"
#include "cachetail/mysql/attached.h"

#include <arpa/inet.h>
#include <netdb.h>

/* A name is looked up, and connected to anew, this often: open connections do not follow it. */
#define NAME_LIFE (5 * SECOND)
#define LIST_LIFE (250 * MILLISECOND)
/* Whoever reads the binlog decides what is tried, so there is a limit. */
#define MOST_ADDRESSES 1000

typedef enum {
    MEMBER_UNTRIED, /* in a network, it may be any reader of the binlog */
    MEMBER_REPLICA,
} MemberKind;

typedef struct {
    Endpoint endpoint;
    MemberKind kind;
    bool is_listed;   /* by the last look */
    int64_t tried_at; /* plus the rest that an untried one has earned by failing */
    Server *server;   /* or NULL */
} ReplicaMember;

struct ReplicaSet {
    const MysqlConfig *config;
    const Endpoint *entry;
    Server *source; /* for a network; or NULL */
    int64_t listed_at;
    GPtrArray *members;
    GPtrArray *servers;
};

static void member_free(void *data)
{
    ReplicaMember *member = data;
    server_close(member->server);
    g_free(member->endpoint.host);
    g_free(member->endpoint.label);
    g_free(member);
}

ReplicaSet *replica_set_new(const MysqlConfig *config, const Endpoint *entry)
{
    ReplicaSet *set = g_new(ReplicaSet, 1);
    *set = (ReplicaSet){
        config,           entry, NULL, INT64_MIN, g_ptr_array_new_with_free_func(member_free),
        g_ptr_array_new()};
    return set;
}

void replica_set_free(ReplicaSet *set)
{
    if (set == NULL)
        return;
    server_close(set->source);
    g_ptr_array_unref(set->members);
    g_ptr_array_unref(set->servers);
    g_free(set);
}

static void list_member(ReplicaSet *set, const char *host, unsigned port, MemberKind kind)
{
    g_autofree char *label = *host == '/' ? g_strdup(host) : endpoint_label(host, port);
    for (size_t i = 0; i < set->members->len; i++) {
        ReplicaMember *member = set->members->pdata[i];
        member->is_listed |= g_str_equal(member->endpoint.label, label);
        if (g_str_equal(member->endpoint.label, label))
            return;
    }
    if (set->members->len == MOST_ADDRESSES)
        return;
    ReplicaMember member = {
        {g_strdup(host), port, .label = g_steal_pointer(&label)}, kind, .is_listed = true};
    g_ptr_array_add(set->members, g_memdup2(&member, sizeof member));
}

/* As numbers. NULL if there are none. */
static GStrv look_up(const char *host, int family)
{
    struct addrinfo hints = {.ai_family = family, .ai_socktype = SOCK_STREAM}, *found = NULL;
    if (getaddrinfo(host, NULL, &hints, &found) != 0)
        return NULL;
    g_autoptr(GStrvBuilder) addresses = g_strv_builder_new();
    char text[NI_MAXHOST];
    for (const struct addrinfo *at = found; at != NULL; at = at->ai_next)
        if (getnameinfo(at->ai_addr, at->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST) ==
            0)
            g_strv_builder_add(addresses, text);
    freeaddrinfo(found);
    return g_strv_builder_end(addresses);
}

/* A name with both kinds of address has each server twice. With one server it is used as it is,
 * which TLS can verify, and which also reports a name that is not found. */
static void list_name(ReplicaSet *set)
{
    const Endpoint *entry = set->entry;
    g_ptr_array_set_size(set->members, 0);
    g_auto(GStrv) addresses = *entry->host != '/' ? look_up(entry->host, AF_INET) : NULL;
    if (addresses == NULL && *entry->host != '/')
        addresses = look_up(entry->host, AF_INET6);
    for (char **address = addresses; address != NULL && *address != NULL; address++)
        list_member(set, *address, entry->port, MEMBER_REPLICA);
    if (set->members->len > 1)
        return;
    g_ptr_array_set_size(set->members, 0);
    list_member(set, entry->host, entry->port, MEMBER_REPLICA);
}

static bool is_in_network(const Endpoint *network, int family, const char *address)
{
    uint8_t base[sizeof(struct in6_addr)], bits[sizeof base];
    if (inet_pton(family, network->host, base) != 1 || inet_pton(family, address, bits) != 1)
        return false;
    unsigned whole = network->prefix / 8, rest = network->prefix % 8;
    return memcmp(base, bits, whole) == 0 &&
           (rest == 0 || (base[whole] ^ bits[whole]) >> (8 - rest) == 0);
}

static void list_attached(ReplicaSet *set, const AttachedReplica *replica)
{
    const Endpoint *network = set->entry;
    int family = strchr(network->host, ':') != NULL ? AF_INET6 : AF_INET;
    for (char **host = replica->hosts; *host != NULL; host++) {
        g_auto(GStrv) addresses = look_up(*host, family);
        for (char **address = addresses; address != NULL && *address != NULL; address++)
            if (is_in_network(network, family, *address))
                list_member(set, *address, replica->port != 0 ? replica->port : network->port,
                            MEMBER_UNTRIED);
    }
}

static bool list_network(ReplicaSet *set, GError **error)
{
    if (set->source == NULL)
        set->source = server_connect_source(set->config, error);
    g_autoptr(GPtrArray) attached =
        set->source != NULL && server_confirm_source(set->source, set->config, error)
            ? attached_list(set->source, error)
            : NULL;
    if (attached == NULL) {
        g_clear_pointer(&set->source, server_close);
        return false;
    }
    for (size_t i = 0; i < set->members->len; i++)
        ((ReplicaMember *)set->members->pdata[i])->is_listed = false;
    for (size_t i = 0; i < attached->len; i++)
        list_attached(set, attached->pdata[i]);
    return true;
}

/* A replica whose replication stops is no longer reported, and that is when it matters most. So it
 * stays for as long as it answers. A reader with no server behind it is tried now and then; one
 * that answers in any way may be a replica, and so is unknown. */
static bool connect_member(ReplicaSet *set, ReplicaMember *member, GError **error)
{
    int64_t began_at = clock_now();
    bool is_untried = member->kind == MEMBER_UNTRIED;
    if (member->server != NULL ||
        (is_untried && (!member->is_listed || began_at < member->tried_at)))
        return true;
    g_autoptr(GError) failure = NULL;
    member->server = server_connect(set->config, &member->endpoint, &failure);
    if (member->server != NULL) {
        member->kind = MEMBER_REPLICA;
    } else if (member->is_listed && (!is_untried || !error_is(failure, ERROR_UNREACHABLE))) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    member->tried_at = clock_now() + SECOND + 20 * (clock_now() - began_at);
    return true;
}

const GPtrArray *replica_set_connect(ReplicaSet *set, GError **error)
{
    bool is_network = set->entry->prefix > 0;
    int64_t now = clock_now();
    if (set->listed_at <= now - (is_network ? LIST_LIFE : NAME_LIFE)) {
        if (!is_network)
            list_name(set);
        else if (!list_network(set, error))
            return NULL;
        set->listed_at = now;
    }
    g_ptr_array_set_size(set->servers, 0);
    for (size_t i = set->members->len; i-- > 0;) {
        ReplicaMember *member = set->members->pdata[i];
        if (!connect_member(set, member, error))
            return NULL;
        if (member->server != NULL)
            g_ptr_array_add(set->servers, member->server);
        else if (!member->is_listed)
            g_ptr_array_remove_index(set->members, i);
    }
    return set->servers;
}

void replica_set_disconnect(ReplicaSet *set)
{
    for (size_t i = 0; i < set->members->len; i++)
        g_clear_pointer(&((ReplicaMember *)set->members->pdata[i])->server, server_close);
    set->listed_at = INT64_MIN;
}

int64_t replica_set_listed_at(const ReplicaSet *set)
{
    return set->entry->prefix > 0 ? set->listed_at : NEVER;
}

/* Adds their server ids. Returns how many entries could not be asked. */
static size_t identify_listed(const MysqlConfig *config, GHashTable *ids)
{
    size_t unasked = 0;
    for (size_t i = 0; i < config->replicas.count; i++) {
        g_autoptr(ReplicaSet) set = replica_set_new(config, &config->replicas.items[i]);
        const GPtrArray *servers = replica_set_connect(set, NULL);
        unasked += servers == NULL;
        for (size_t j = 0; servers != NULL && j < servers->len; j++)
            g_hash_table_add(ids, g_strdup(server_variable(servers->pdata[j], "server_id")));
    }
    return unasked;
}

GStrv replicas_find_unlisted(const MysqlConfig *config, Server *source, GError **error)
{
    g_autoptr(GPtrArray) attached =
        config->lists_all_replicas ? g_ptr_array_new() : attached_list(source, error);
    if (attached == NULL)
        return NULL;
    g_autoptr(GHashTable) ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    size_t unasked = attached->len > 0 ? identify_listed(config, ids) : 0;
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    size_t unknown = 0, without_id = 0;
    for (size_t i = 0; i < attached->len; i++) {
        const AttachedReplica *replica = attached->pdata[i];
        if (g_hash_table_contains(ids, replica->server_id))
            continue;
        unknown++;
        without_id += *replica->server_id == '\0';
        g_autofree char *name =
            replica->port != 0 ? attached_address(replica, 0) : g_strdup(replica->hosts[0]);
        if (name == NULL)
            name = g_strconcat("server_id ", replica->server_id, NULL);
        g_autofree char *shown = bytes_printable(bytes_of_text(name));
        g_strv_builder_add(names, shown);
    }
    /* Where ids cannot be compared, a listed replica may be any of these. */
    size_t excused = unasked + MIN(without_id, g_hash_table_size(ids));
    return unknown > excused ? g_strv_builder_end(names) : g_new0(char *, 1);
}
