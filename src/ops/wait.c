#include "cachetail/ops/wait.h"

#include "cachetail/base/error.h"
#include "cachetail/journal/publish.h"
#include "cachetail/ops/deployment.h"
#include "cachetail/source/tail.h"
#include "cachetail/target/last_checks.h"
#include "cachetail/target/stored_io.h"

#define SHORTEST_POLL (5 * MILLISECOND)
#define LONGEST_POLL (100 * MILLISECOND)

static bool run_round(Proof *proof, Journal *journal, GError **error)
{
    g_autoptr(PackedRecords) barriers = proof_barriers(proof, clock_instant());
    if (barriers != NULL) {
        if (!records_publish(barriers, journal, error))
            return false;
        proof_appended(proof, barriers, clock_instant());
    }
    for (unsigned partition; proof_next_partition(proof, &partition);) {
        g_autoptr(Pb__Progress) progress = NULL;
        if (!progress_load(journal, partition, &progress, error))
            return false;
        proof_take(proof, progress, clock_instant());
    }
    return true;
}

static bool apply_wait(const Config *config, Journal *journal, ProofScope scope, int64_t deadline,
                       GError **error)
{
    if (scope.mapping != NULL && config_find_mapping(config, scope.mapping, error) == NULL)
        return false;
    g_autoptr(Proof) proof =
        proof_new(config, journal_id(journal), journal_partitions(journal), scope, deadline);
    for (int64_t pause = SHORTEST_POLL;; pause = MIN(pause * 9 / 8, LONGEST_POLL)) {
        g_autoptr(GError) trouble = NULL;
        run_round(proof, journal, &trouble);
        const char *pending = NULL;
        ProofState state = proof_end_round(proof, &pending);
        if (state == PROOF_HOPELESS)
            return error_fail(error, "%s", pending);
        if (state == PROOF_HOLDS) {
            if (deployment_confirm_redis(config, proof, &trouble))
                return true;
            proof_free(proof);
            proof = proof_new(config, journal_id(journal), journal_partitions(journal), scope,
                              deadline);
            pause = LONGEST_POLL;
        }
        if (trouble != NULL && (error_is_config(trouble) || journal_is_lost(journal))) {
            g_propagate_error(error, g_steal_pointer(&trouble));
            return false;
        }
        int64_t left = deadline - clock_now();
        if (left <= 0 || journal_is_interrupted(journal))
            return error_fail(error, "timed out: %s", trouble != NULL ? trouble->message : pending);
        g_usleep(MIN(pause, left));
    }
}

/* NULL if they cannot be read. */
static GHashTable *read_last_checks(Journal *journal)
{
    g_autoptr(Pb__Progress) progress = NULL;
    if (!progress_load(journal, 0, &progress, NULL))
        return NULL;
    return last_checks_read(progress != NULL ? progress->sweeps : NULL);
}

static bool wait_once(const Config *config, Journal *journal, ProofScope scope, int64_t deadline,
                      GError **error)
{
    return tail_wait(config, journal, scope.mapping, deadline, error) &&
           apply_wait(config, journal, scope, deadline, error);
}

bool wait_for_passes(const Config *config, Journal *journal, ProofScope scope, int64_t deadline,
                     int64_t extension, GError **error)
{
    g_autoptr(GHashTable) before = read_last_checks(journal);
    if (!wait_once(config, journal, scope, deadline, error))
        return false;
    g_autoptr(GHashTable) now = read_last_checks(journal);
    const Mapping *mapping =
        scope.mapping != NULL ? config_find_mapping(config, scope.mapping, NULL) : NULL;
    if (before != NULL && now != NULL && !last_checks_have_changed(before, now, config, mapping))
        return true;
    return wait_once(config, journal, scope, deadline + extension, error);
}
