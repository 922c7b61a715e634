#include "cachetail/ops/freshness.h"

#include "cachetail/mapping/content.h"
#include "cachetail/target/last_checks.h"

#define LONGEST_INTERVAL (5 * SECOND)
#define SHORTEST_PAUSE (100 * MILLISECOND)
/* While a round is overdue, others begin this many times in its age. So a stuck role gets about a
 * hundred barriers in a year, and a backlog's proof is older than need be by an eighth. */
#define ROUNDS_PER_AGE 8
#define MOST_PARTLY_PROVED 8

typedef enum {
    ROUND_AWAITS_TAIL,
    ROUND_AWAITS_BARRIERS,
    ROUND_AWAITS_PASSES,
    ROUND_PARTLY_PROVED, /* only the sweeps or dead letters of some mappings are pending */
} RoundState;

typedef struct {
    RoundState state;
    int64_t began_at;
    Position *end;
    int64_t as_of;           /* all that was committed before this is before `end` */
    GHashTable *last_checks; /* from before it began */
    /* Once the tail has arrived. */
    bool *is_vouched_for; /* by the tail, for each mapping */
    Proof *proof;
} ProofRound;

struct Freshness {
    const Config *config;
    char *journal_id;
    unsigned partitions;
    GPtrArray *rounds; /* oldest first, so their states never rise along it */
    bool has_begun;
    int64_t began_at;    /* the last round */
    ProofRound *reached; /* between freshness_take_checkpoint() and freshness_take_history() */
    MappingFreshness *mappings;
    GHashTable *last_checks; /* as last read */
    char *pending;
};

static void round_free(void *data)
{
    ProofRound *round = data;
    position_free(round->end);
    g_hash_table_unref(round->last_checks);
    g_free(round->is_vouched_for);
    proof_free(round->proof);
    g_free(round);
}

Freshness *freshness_new(const Config *config, const char *journal_id, unsigned partitions)
{
    Freshness *freshness = g_new(Freshness, 1);
    *freshness = (Freshness){.config = config,
                             .journal_id = g_strdup(journal_id),
                             .partitions = partitions,
                             .rounds = g_ptr_array_new_with_free_func(round_free),
                             .last_checks = last_checks_read(NULL),
                             .mappings = g_new0(MappingFreshness, config->mappings->len)};
    return freshness;
}

void freshness_free(Freshness *freshness)
{
    if (freshness == NULL)
        return;
    g_ptr_array_unref(freshness->rounds);
    for (size_t i = 0; i < freshness->config->mappings->len; i++) {
        g_clear_pointer(&freshness->mappings[i].servers, g_hash_table_unref);
        g_free(freshness->mappings[i].fault);
    }
    g_free(freshness->mappings);
    g_hash_table_unref(freshness->last_checks);
    g_free(freshness->journal_id);
    g_free(freshness->pending);
    g_free(freshness);
}

/* The oldest in one of these states, or NULL. */
static ProofRound *find_round(const Freshness *freshness, RoundState least, RoundState most)
{
    for (size_t i = 0; i < freshness->rounds->len; i++) {
        ProofRound *round = freshness->rounds->pdata[i];
        if (round->state >= least && round->state <= most)
            return round;
    }
    return NULL;
}

/* Drops those before `newer` that have not come as far: it proves all that they would. */
static void drop_overtaken(Freshness *freshness, const ProofRound *newer)
{
    for (size_t i = freshness->rounds->len; i-- > 0;) {
        const ProofRound *round = freshness->rounds->pdata[i];
        bool is_level = round->state == newer->state && round->state == ROUND_AWAITS_BARRIERS;
        if (round->began_at < newer->began_at && (round->state < newer->state || is_level))
            g_ptr_array_remove_index(freshness->rounds, i);
    }
}

/* ---- When ---- */

int64_t freshness_interval(const Config *config)
{
    int64_t limit = config->serve.listen.count > 0 ? config->serve.max_staleness : NEVER;
    return CLAMP(limit / 4, 2 * SHORTEST_PAUSE, LONGEST_INTERVAL);
}

static int64_t next_round_at(const Freshness *freshness)
{
    const ProofRound *oldest = find_round(freshness, ROUND_AWAITS_TAIL, ROUND_AWAITS_PASSES);
    int64_t overdue =
        oldest != NULL ? freshness->began_at - oldest->began_at - freshness->config->settle : 0;
    return freshness->began_at +
           MAX(freshness_interval(freshness->config), overdue / ROUNDS_PER_AGE);
}

int64_t freshness_next_step(const Freshness *freshness, int64_t now)
{
    int64_t interval = freshness_interval(freshness->config), due_at = next_round_at(freshness);
    if (!freshness->has_begun)
        return now + MIN(interval, SECOND);
    if (freshness->rounds->len == 0 && now < due_at)
        return due_at;
    int64_t look_at = now + CLAMP(now - freshness->began_at, SHORTEST_PAUSE, interval);
    return now < due_at ? MIN(look_at, due_at) : look_at;
}

EndWanted freshness_wants_end(const Freshness *freshness, int64_t now)
{
    if (!freshness->has_begun || now >= next_round_at(freshness))
        return END_AFRESH;
    return find_round(freshness, ROUND_AWAITS_TAIL, ROUND_AWAITS_TAIL) ? END_AGAIN : END_UNWANTED;
}

/* ---- The tail's half ---- */

bool freshness_take_checkpoint(Freshness *freshness, int64_t asked_at, int64_t lag,
                               const Position *end, const Checkpoint *checkpoint, GError **error)
{
    if (freshness_wants_end(freshness, asked_at) == END_AFRESH) {
        ProofRound *round = g_new(ProofRound, 1);
        *round = (ProofRound){.began_at = asked_at,
                              .end = position_copy(end),
                              .as_of = asked_at - lag,
                              .last_checks = g_hash_table_ref(freshness->last_checks)};
        g_ptr_array_add(freshness->rounds, round);
        freshness->has_begun = true;
        freshness->began_at = asked_at;
    }
    const ProofRound *oldest = find_round(freshness, ROUND_AWAITS_TAIL, ROUND_AWAITS_TAIL);
    g_assert(oldest != NULL);
    for (size_t i = freshness->rounds->len - 1;; i--) {
        ProofRound *round = freshness->reached = freshness->rounds->pdata[i];
        if (checkpoint_has_reached(checkpoint, round->end, end, round == oldest ? error : NULL))
            return true;
        if (round == oldest)
            return false;
    }
}

/* Returns whether the tail vouches for each mapping, and for all that share a key with it. */
static bool *take_catalog(Freshness *freshness, const Pb__Catalog *catalog)
{
    const GPtrArray *mappings = freshness->config->mappings;
    for (size_t i = 0; i < mappings->len; i++)
        g_clear_pointer(&freshness->mappings[i].fault, g_free);
    for (size_t i = 0; i < mappings->len; i++) {
        g_autoptr(GError) fault = NULL;
        if (catalog_is_complete(catalog, mappings->pdata[i], &fault))
            continue;
        for (size_t j = 0; j < mappings->len; j++)
            if (freshness->mappings[j].fault == NULL &&
                mappings_share_a_key(mappings->pdata[i], mappings->pdata[j]))
                freshness->mappings[j].fault = g_strdup(fault->message);
    }
    bool *is_vouched_for = g_new(bool, mappings->len);
    for (size_t i = 0; i < mappings->len; i++)
        is_vouched_for[i] = freshness->mappings[i].fault == NULL;
    return is_vouched_for;
}

bool freshness_take_history(Freshness *freshness, const Checkpoint *checkpoint,
                            const HistoryFacts *history, const Pb__Catalog *catalog, GError **error)
{
    ProofRound *round = g_steal_pointer(&freshness->reached);
    if (!checkpoint_goes_on(checkpoint, history, error))
        return false;
    round->is_vouched_for = take_catalog(freshness, catalog);
    round->state = ROUND_AWAITS_BARRIERS;
    round->proof = proof_new(freshness->config, freshness->journal_id, freshness->partitions,
                             (ProofScope){0}, NEVER);
    drop_overtaken(freshness, round);
    return true;
}

/* ---- The apply role's half ---- */

PackedRecords *freshness_barriers(const Freshness *freshness, Instant time)
{
    const ProofRound *round = find_round(freshness, ROUND_AWAITS_BARRIERS, ROUND_AWAITS_BARRIERS);
    return round != NULL ? proof_barriers(round->proof, time) : NULL;
}

void freshness_appended(Freshness *freshness, const PackedRecords *barriers, Instant time)
{
    ProofRound *round = find_round(freshness, ROUND_AWAITS_BARRIERS, ROUND_AWAITS_BARRIERS);
    proof_appended(round->proof, barriers, time);
    round->state = ROUND_AWAITS_PASSES;
}

bool freshness_wants_progress(const Freshness *freshness)
{
    return find_round(freshness, ROUND_AWAITS_PASSES, ROUND_PARTLY_PROVED) != NULL;
}

/* Takes what a round has proved. False if it can prove no more. */
static bool take_proof(Freshness *freshness, const ProofRound *round, bool *is_newer)
{
    const GPtrArray *mappings = freshness->config->mappings;
    bool has_more = false;
    for (size_t i = 0; i < mappings->len; i++) {
        MappingFreshness *known = &freshness->mappings[i];
        if (!round->is_vouched_for[i] ||
            (known->servers != NULL && known->proved_at >= round->as_of))
            continue;
        if (!proof_holds_for(round->proof, mappings->pdata[i])) {
            has_more = true;
            continue;
        }
        if (last_checks_have_changed(round->last_checks, freshness->last_checks, freshness->config,
                                     mappings->pdata[i]))
            continue;
        g_clear_pointer(&known->servers, g_hash_table_unref);
        known->servers = g_hash_table_ref(proof_servers(round->proof));
        known->proved_at = round->as_of;
        *is_newer = true;
    }
    return has_more;
}

bool freshness_take_progress(Freshness *freshness, Pb__Progress *const *progress, Instant time)
{
    bool is_newer = false, is_overtaken = false;
    size_t partly_proved = 0;
    g_clear_pointer(&freshness->pending, g_free);
    g_hash_table_unref(freshness->last_checks);
    freshness->last_checks = last_checks_read(progress[0] != NULL ? progress[0]->sweeps : NULL);
    for (size_t i = freshness->rounds->len; i-- > 0;) {
        ProofRound *round = freshness->rounds->pdata[i];
        if (round->state < ROUND_AWAITS_PASSES)
            continue;
        for (unsigned partition; proof_next_partition(round->proof, &partition);)
            proof_take(round->proof, progress[partition], time);
        const char *pending = NULL;
        proof_end_round(round->proof, &pending);
        bool holds = proof_holds_for(round->proof, NULL);
        round->state = holds ? ROUND_PARTLY_PROVED : ROUND_AWAITS_PASSES;
        bool is_kept = holds ? take_proof(freshness, round, &is_newer) : !is_overtaken;
        is_overtaken |= holds;
        if (!is_kept) {
            g_ptr_array_remove_index(freshness->rounds, i);
            continue;
        }
        partly_proved += holds;
        g_free(freshness->pending);
        freshness->pending = g_strdup(pending);
    }
    /* They come first. The oldest will be proved soonest, and the newest would prove most. */
    if (partly_proved > MOST_PARTLY_PROVED)
        g_ptr_array_remove_index(freshness->rounds, partly_proved - 2);
    return is_newer;
}

const MappingFreshness *freshness_of(const Freshness *freshness, size_t mapping)
{
    return &freshness->mappings[mapping];
}

const char *freshness_pending(const Freshness *freshness)
{
    return freshness->pending != NULL ? freshness->pending : "";
}
