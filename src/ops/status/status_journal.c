/* What the journal says of the service: its roles, positions, lag, sweeps, letters and replicas. */
#include "cachetail/journal/scan.h"
#include "cachetail/mapping/mapping.h"
#include "cachetail/source/tail_status.h"
#include "cachetail/target/stored_io.h"
#include "status_probes.h"

static void look_at_tail_lag(StatusProbe *probe, const Config *config, void *subject)
{
    g_autoptr(TailStatus) stored = subject;
    g_autoptr(GError) error = NULL;
    int64_t lag = 0;
    if (tail_status_measure_lag(stored, &config->mysql, &lag, &error))
        status_probe_post(probe, json_pack("{s{so}}", "lag", "tail", jsonify_seconds(lag)));
    else
        status_probe_post(probe, json_pack("{so}", "tail_error", jsonify_text(error->message)));
    status_probe_finish(probe, NULL, NULL);
}

static json_t *list_broken(const Config *config, const TailStatus *stored)
{
    json_t *broken = json_array();
    if (g_hash_table_size(stored->mappings) == 0)
        return broken; /* the tail has stored nothing of any mapping yet */
    for (unsigned i = 0; i < config->mappings->len; i++) {
        const char *name = ((const Mapping *)config->mappings->pdata[i])->name;
        const char *fault = g_hash_table_lookup(stored->mappings, name);
        if (fault == NULL)
            fault = "the service has not loaded it; reload the service";
        if (*fault != '\0')
            json_array_append_new(
                broken, json_pack("{ss so}", "mapping", name, "error", jsonify_text(fault)));
    }
    return broken;
}

static bool post_tail(StatusProbe *probe, const Config *config, Journal *journal, GError **error)
{
    g_autoptr(TailStatus) stored = tail_status_read(journal, error);
    if (stored == NULL)
        return false;
    g_autofree char *at = stored->position != NULL ? position_format(stored->position) : NULL;
    status_probe_post(probe, json_pack("{so so ss?}", "position", jsonify_text(at),
                                       "broken_mappings", list_broken(config, stored), "tail_error",
                                       at == NULL ? "it has no checkpoint yet" : NULL));
    if (at != NULL)
        probe_group_start(status_probe_group(probe), look_at_tail_lag, g_steal_pointer(&stored),
                          NULL, NULL);
    return true;
}

static bool post_roles(StatusProbe *probe, Journal *journal, GError **error)
{
    unsigned tails = 0, appliers = 0;
    if (!journal_count_claims(journal, ROLE_TAIL, &tails, error) ||
        !journal_count_claims(journal, ROLE_APPLY, &appliers, error))
        return false;
    status_probe_post(probe,
                      json_pack("{s{si si}}", "processes", "tail", tails, "apply", appliers));
    return true;
}

/* The sum of all partitions' progress. */
typedef struct {
    Stretch *first; /* the next record of each pass, in each partition, if there is one */
    Stretch *settle;
    int64_t read_at;
    uint64_t letters;
    json_t *lagging;     /* by replica: since when a settle pass is pending for it */
    json_t *node_errors; /* by node */
} ProgressTotals;

static void totals_clear(ProgressTotals *totals)
{
    g_free(totals->first);
    g_free(totals->settle);
    json_decref(totals->lagging);
    json_decref(totals->node_errors);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ProgressTotals, totals_clear)

static bool post_sweeps(StatusProbe *probe, Journal *journal, const Pb__SweepSet *set,
                        GError **error)
{
    g_autoptr(SweepControls) controls = sweep_controls_read(journal, error);
    if (controls == NULL)
        return false;
    int count = 0;
    int64_t now = clock_wall(), oldest = now;
    const char *held_up = NULL;
    for (size_t i = 0; set != NULL && i < set->n_pending; i++) {
        const Pb__PendingSweep *pending = set->pending[i];
        if (pending->sweep == NULL || sweep_controls_cancelled(controls, pending))
            continue;
        count++;
        oldest = CLAMP(pending->since, 0, oldest);
        held_up = *pending->error != '\0' ? pending->error : held_up;
    }
    status_probe_post(probe,
                      json_pack("{s{si so sb so}}", "sweeps", "pending", count, "oldest",
                                jsonify_seconds(now - oldest), "paused",
                                sweep_controls_paused(controls), "error", jsonify_text(held_up)));
    return true;
}

static void set_by_name(json_t *object, const char *name, json_t *value)
{
    json_auto_t *safe = jsonify_text(name);
    json_object_set_new(object, json_string_value(safe), value);
}

static Stretch next_record(int64_t offset, int64_t first, int64_t end)
{
    offset = CLAMP(offset, first, end);
    return (Stretch){offset, MIN(offset + 1, end)};
}

static bool add_partition(StatusProbe *probe, Journal *journal, unsigned partition,
                          ProgressTotals *totals, GError **error)
{
    static const Pb__Progress none = PB__PROGRESS__INIT;
    g_autoptr(Pb__Progress) stored = NULL;
    int64_t first = 0, end = 0;
    if (!progress_load(journal, partition, &stored, error) ||
        !journal_bounds(journal, partition, &first, &end, error))
        return false;
    const Pb__Progress *progress = stored != NULL ? stored : &none;
    totals->first[partition] = next_record(progress_delivered(progress), first, end);
    totals->settle[partition] = next_record(progress->settled, first, end);
    for (size_t i = 0; i < progress->n_letters; i++)
        totals->letters += progress->letters[i]->count;
    for (size_t i = 0; i < progress->n_owed; i++)
        set_by_name(totals->lagging, progress->owed[i]->replica,
                    jsonify_time(progress->owed[i]->since));
    for (size_t i = 0; i < progress->n_nodes; i++)
        if (*progress->nodes[i]->error != '\0')
            set_by_name(totals->node_errors, progress->nodes[i]->label,
                        jsonify_text(progress->nodes[i]->error));
    return partition != 0 || post_sweeps(probe, journal, progress->sweeps, error);
}

static void keep_oldest(const JournalEntry *entry G_GNUC_UNUSED, const Pb__Record *record,
                        void *data)
{
    int64_t *oldest = data;
    if (record->time > 0)
        *oldest = MIN(*oldest, record->time);
}

static bool post_lag(StatusProbe *probe, Journal *journal, const char *stage, const Stretch *next,
                     int64_t now, GError **error)
{
    int64_t oldest = now;
    if (!journal_scan(journal, next, keep_oldest, &oldest, error))
        return false;
    status_probe_post(probe, json_pack("{s{so}}", "lag", stage, jsonify_seconds(now - oldest)));
    return true;
}

static bool post_apply(StatusProbe *probe, Journal *journal, GError **error)
{
    unsigned count = journal_partitions(journal);
    g_auto(ProgressTotals) totals = {.first = g_new0(Stretch, count),
                                     .settle = g_new0(Stretch, count),
                                     .read_at = clock_wall(),
                                     .lagging = json_object(),
                                     .node_errors = json_object()};
    for (unsigned i = 0; i < count; i++)
        if (!add_partition(probe, journal, i, &totals, error))
            return false;
    status_probe_post(probe, json_pack("{sI so so}", "dead_letters", (json_int_t)totals.letters,
                                       "owed_replicas", g_steal_pointer(&totals.lagging),
                                       "redis_errors", g_steal_pointer(&totals.node_errors)));
    return post_lag(probe, journal, "first", totals.first, totals.read_at, error) &&
           post_lag(probe, journal, "settle", totals.settle, totals.read_at, error);
}

static void look_at_journal(StatusProbe *probe, const Config *config, void *subject G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Journal) journal = journal_open(config, JOURNAL_READ, &error);
    g_autofree char *detail = NULL;
    if (journal != NULL && post_tail(probe, config, journal, &error) &&
        post_apply(probe, journal, &error) && post_roles(probe, journal, &error))
        detail = config->kafka.brokers == NULL
                     ? g_strdup("SQLite")
                     : g_strdup_printf("Kafka, %u partitions", journal_partitions(journal));
    status_probe_finish(probe, detail, error);
}

void status_ask_journal(ProbeGroup *group, const Config *config)
{
    probe_group_start(group, look_at_journal, NULL, "journal",
                      config->kafka.brokers != NULL ? config->kafka.brokers : config->state_dir);
}
