/* How long what Redis holds may be handed out: for as long as the node's proof of freshness is
 * young enough, or else for max_staleness after this process has loaded the key again itself. */
#include "cachetail/base/hash.h"
#include "event_loop.h"

/* In each of two generations. One that is forgotten early is only loaded again. */
#define MOST_RELOADS 100000

typedef struct {
    int64_t hash;       /* of the key */
    int64_t written_at; /* what Redis was asked before this may be the old value */
    int64_t until;
} KeyReload;

static int64_t add_limit(int64_t time, int64_t limit)
{
    return limit == NEVER ? NEVER : time + limit;
}

void staleness_take_proof(Serve *serve, int64_t *proved_at, ProofKey key, int64_t read_at)
{
    for (size_t i = 0; i < serve->mappings.count; i++) {
        ServedMapping *served = &serve->mappings.items[i];
        int64_t age = NEVER;
        served->is_followed = proof_key_find(&key, served->mapping, &age);
        proved_at[i] = age != NEVER ? read_at - age : UNPROVED;
    }
}

int64_t staleness_proof_lasts(const Serve *serve, int64_t proved_at)
{
    int64_t limit = serve->config->serve.max_staleness;
    return add_limit(proved_at + serve->config->settle, limit);
}

int64_t staleness_reload_lasts(const Serve *serve, const KeyRequest *request)
{
    int64_t hash = (int64_t)bytes_hash(request_key(request));
    for (size_t i = 0; i < G_N_ELEMENTS(serve->reloads) && serve->reloads[i] != NULL; i++) {
        const KeyReload *reload = g_hash_table_lookup(serve->reloads[i], &hash);
        if (reload != NULL)
            return request->read_at >= reload->written_at ? reload->until : UNPROVED;
    }
    return UNPROVED;
}

void staleness_note_reload(Serve *serve, Bytes key, int64_t began)
{
    GHashTable **reloads = serve->reloads;
    if (reloads[0] == NULL || g_hash_table_size(reloads[0]) == MOST_RELOADS) {
        g_clear_pointer(&reloads[1], g_hash_table_unref);
        reloads[1] = reloads[0];
        reloads[0] = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    }
    KeyReload *reload = g_new(KeyReload, 1);
    *reload = (KeyReload){(int64_t)bytes_hash(key), serve->now,
                          add_limit(began, serve->config->serve.max_staleness)};
    g_hash_table_add(reloads[0], reload);
}

void staleness_forget_reloads(Serve *serve)
{
    for (size_t i = 0; i < G_N_ELEMENTS(serve->reloads); i++)
        g_clear_pointer(&serve->reloads[i], g_hash_table_unref);
}
