#include "model_journal.h"

#include "agenda.h"
#include "cachetail/binlog/position.h"
#include "cachetail/journal/origin.h"
#include "census.h"
#include "checkpoint.pb-c.h"
#include "promise.h"
#include "story.h"

#include <inttypes.h>

#define LETTER_CAP 10000

typedef struct {
    GPtrArray *records; /* of GBytes, by offset */
    int64_t first;
} BrokerPartition;

typedef struct {
    GTree *state;
    GTree *letters;
} BrokerTables;

typedef struct {
    int64_t firsts[MOST_PARTITIONS];
    int64_t ends[MOST_PARTITIONS];
    GTree *tail_state;
    BrokerTables tables[MOST_TARGETS];
} BrokerBackup;

static struct {
    BrokerBackup backup;
    BrokerPartition partitions[MOST_PARTITIONS];
    GTree *tail_state;
    struct {
        char id[16];
        unsigned generation;
        Pb__Origin origin;
        int64_t origin_offsets[MOST_PARTITIONS];
        BrokerTables tables;
    } targets[MOST_TARGETS];
    int64_t down_until[MOST_PARTITIONS + 1];
    int64_t flaky_until;
    int64_t slow_until;
    void (*on_news)(void);
} broker;
#define ours (broker.targets[agenda_target])

static int compare_names(const void *a, const void *b, G_GNUC_UNUSED void *data)
{
    return strcmp(a, b);
}

static GTree *new_state(void)
{
    GTree *state = g_tree_new_full(compare_names, NULL, g_free, (GDestroyNotify)g_bytes_unref);
    return agenda_adopt(state, (GDestroyNotify)g_tree_unref);
}

static GTree *new_letters(void)
{
    return agenda_adopt(letter_set_new(), (GDestroyNotify)g_tree_unref);
}

static void start_tables(void)
{
    g_snprintf(ours.id, sizeof ours.id, "journal%u", ++ours.generation);
    ours.tables = (BrokerTables){.state = new_state()};
    ours.tables.letters = new_letters();
}

static void start_empty(void)
{
    for (unsigned i = 0; i < setup.partitions; i++) {
        GPtrArray *records = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
        broker.partitions[i] =
            (BrokerPartition){.records = agenda_adopt(records, (GDestroyNotify)g_ptr_array_unref)};
    }
    broker.tail_state = new_state();
    FOR_EACH_TARGET
        start_tables();
}

void broker_begin(void (*on_news)(void))
{
    memset(&broker, 0, sizeof broker);
    broker.on_news = on_news;
    start_empty();
}

const char *broker_id(void)
{
    return ours.id;
}

unsigned broker_generation(void)
{
    return ours.generation;
}

int64_t broker_latency(void)
{
    if (agenda_now() < broker.slow_until)
        return dice_span(20 * MILLISECOND, SECOND);
    return dice_span(100, 8 * MILLISECOND);
}

bool broker_is_up(unsigned partition)
{
    return agenda_now() >= broker.down_until[partition];
}

bool broker_answers(unsigned partition)
{
    return broker_is_up(partition) && (agenda_now() >= broker.flaky_until || dice_percent(75));
}

/* For a write that has taken effect. */
static bool is_acknowledged(void)
{
    if (agenda_now() >= broker.flaky_until || dice_percent(70))
        return true;
    tell("  but its writer is told that it failed");
    census_count(SAW_AMBIGUOUS_WRITE);
    return false;
}

/* ---- Records ---- */

static void tell_record(const JournalEntry *entry, const Pb__Record *record)
{
    static const char *const kinds[] = {"changes", "START", "HISTORY_LOST", "barrier"};
    g_autoptr(GString) text = g_string_new(record->replay ? "replay" : kinds[record->kind]);
    RecordKeys keys = {.record = record};
    for (int left = 8; left > 0 && record_next_key(&keys); left--)
        g_string_append_printf(text, " %.*s", (int)MIN(keys.key.len, 20), keys.key.data);
    if (record_count_keys(record) > 8)
        g_string_append_printf(text, " (%zu keys)", record_count_keys(record));
    if (record->n_sweeps > 0)
        g_string_append_printf(text, "; %zu sweeps (%s: %s)", record->n_sweeps,
                               record->sweeps[0]->mapping, record->sweeps[0]->reason);
    if (record->redo != NULL)
        g_string_append_printf(text, "; redo %" PRId64 " to %" PRId64 " on \"%s\"",
                               record->redo->from, record->redo->to, record->redo->node);
    if (record->position != NULL)
        g_string_append_printf(text, "; at %s", record->position->gtids);
    tell("journal %u/%" PRId64 ": %s", entry->partition, entry->offset, text->str);
}

static void look_at_record(const JournalEntry *entry)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Pb__Record) record = record_unpack(entry->record, &error);
    if (record == NULL)
        story_fail("a malformed record is appended: %s", error->message);
    if (story_mode != STORY_SILENT)
        tell_record(entry, record);
    /* The sweeps of a start are only offered. */
    for (size_t i = 0; record->kind != PB__RECORD__KIND__START && i < record->n_sweeps; i++)
        promise_check_sweep(record->sweeps[i]->cause, record->sweeps[i]->reason);
    promise_note_work();
    if (record->recovery != NULL)
        census_count(SAW_RECOVERY_SWEEP);
    if (record->kind == PB__RECORD__KIND__HISTORY_LOST && entry->partition == 0)
        census_count(SAW_HISTORY_LOST);
}

bool broker_append(PackedRecords *records)
{
    bool has_failed[MOST_PARTITIONS] = {0};
    size_t appended = 0;
    for (JournalEntry *entry = records->entries; entry < records->entries + records->count;
         entry++) {
        has_failed[entry->partition] |= !broker_answers(entry->partition);
        if (has_failed[entry->partition])
            continue;
        entry->offset = broker_end(entry->partition);
        g_ptr_array_add(broker.partitions[entry->partition].records,
                        g_bytes_new(entry->record.data, entry->record.len));
        look_at_record(entry);
        appended++;
    }
    if (appended > 0)
        broker.on_news();
    return appended == records->count && is_acknowledged();
}

bool broker_append_own(PackedRecords *records)
{
    packed_records_address(records, setup.config->target);
    return broker_append(records);
}

const Pb__Origin *broker_origin(void)
{
    return ours.origin.journal != NULL ? &ours.origin : NULL;
}

int64_t broker_first(unsigned partition)
{
    return broker.partitions[partition].first;
}

int64_t broker_end(unsigned partition)
{
    return broker.partitions[partition].records->len;
}

Bytes broker_record(unsigned partition, int64_t offset)
{
    return bytes_of_block(broker.partitions[partition].records->pdata[offset]);
}

void broker_release(unsigned partition, int64_t offset)
{
    if (setup.drops_released)
        broker.partitions[partition].first = MAX(broker_first(partition), offset);
}

GPtrArray *broker_last_positions(void)
{
    GPtrArray *positions = g_ptr_array_new_with_free_func((GDestroyNotify)position_free);
    for (unsigned i = 0; i < setup.partitions; i++) {
        for (int64_t offset = broker_end(i); offset-- > broker_first(i);) {
            g_autoptr(Pb__Record) record = record_unpack(broker_record(i, offset), NULL);
            if (record->position != NULL) {
                g_ptr_array_add(positions, position_from_pb(record->position, NULL));
                break;
            }
        }
    }
    return positions;
}

/* ---- Tables ---- */

static GTree *state_for(const char *name)
{
    bool is_shared = g_str_equal(name, CHECKPOINT_NAME) || g_str_equal(name, CATALOG_NAME) ||
                     g_str_equal(name, SHAPES_NAME);
    return is_shared ? broker.tail_state : ours.tables.state;
}

bool broker_put(const char *name, GBytes *value)
{
    if (!broker_answers(BROKER_TABLES))
        return false;
    if (value != NULL)
        g_tree_replace(state_for(name), g_strdup(name), g_bytes_ref(value));
    else
        g_tree_remove(state_for(name), name);
    return is_acknowledged();
}

GBytes *broker_get(const char *name)
{
    return g_tree_lookup(state_for(name), name);
}

void broker_get_all(const char *prefix, GHashTable *values)
{
    for (GTreeNode *at = g_tree_node_first(state_for(prefix)); at != NULL;
         at = g_tree_node_next(at))
        if (g_str_has_prefix(g_tree_node_key(at), prefix))
            g_hash_table_insert(values, g_strdup(g_tree_node_key(at)),
                                g_bytes_ref(g_tree_node_value(at)));
}

GTree *broker_letters(void)
{
    return ours.tables.letters;
}

static void tell_letter(const char *verb, const Letter *letter)
{
    if (letter->kind != LETTER_KEY)
        tell("%s the dead letter of partition %u for %" PRId64 " to %" PRId64 " on \"%s\"", verb,
             letter->partition, letter->from, letter->to, letter->node);
    else if (g_tree_nnodes(ours.tables.letters) < 50)
        tell("%s the dead letter of %.*s", verb, (int)letter->key.len, letter->key.data);
}

bool broker_change_letters(GTree *removals, GTree *puts)
{
    for (GTreeNode *at = g_tree_node_first(removals); at != NULL; at = g_tree_node_next(at)) {
        if (!broker_answers(BROKER_TABLES))
            return false;
        if (g_tree_remove(ours.tables.letters, g_tree_node_value(at))) {
            tell_letter("the journal removes", g_tree_node_value(at));
            census_count(SAW_LETTER_CLEARED);
        }
    }
    for (GTreeNode *at = g_tree_node_first(puts); at != NULL; at = g_tree_node_next(at)) {
        const Letter *letter = g_tree_node_value(at);
        if (!broker_answers(BROKER_TABLES))
            return false;
        int before = g_tree_nnodes(ours.tables.letters);
        letter_set_put(ours.tables.letters, letter);
        tell_letter("the journal stores", letter);
        /* A dead letter does not keep its range in the journal. */
        if (letter->kind == LETTER_RANGE && setup.drops_released)
            promise_allow_sweeps(PB__SWEEP__CAUSE__RECOVERY);
        census_count(letter->kind == LETTER_KEY ? SAW_KEY_LETTER : SAW_RANGE_LETTER);
        if (before < LETTER_CAP && g_tree_nnodes(ours.tables.letters) == LETTER_CAP)
            census_count(SAW_LETTER_CAP);
    }
    return is_acknowledged();
}

/* ---- Faults ---- */

static void announce(G_GNUC_UNUSED void *data)
{
    broker.on_news();
}

void broker_take_down(unsigned partition, int64_t duration)
{
    if (partition == BROKER_TABLES)
        tell("FAULT: the journal's tables are down for %.3f", (double)duration / SECOND);
    else
        tell("FAULT: partition %u is down for %.3f", partition, (double)duration / SECOND);
    broker.down_until[partition] = agenda_now() + duration;
    agenda_after(duration, announce, NULL);
}

void broker_make_flaky(int64_t duration)
{
    tell("FAULT: the journal fails now and then for %.3f", (double)duration / SECOND);
    broker.flaky_until = agenda_now() + duration;
}

void broker_make_slow(int64_t duration)
{
    tell("FAULT: the journal is slow for %.3f", (double)duration / SECOND);
    broker.slow_until = agenda_now() + duration;
}

void broker_drop_records(unsigned partition)
{
    int64_t first = dice_between(broker_first(partition), broker_end(partition));
    if (!dice_percent(50))
        first = broker_end(partition);
    for (int64_t *offset = &broker.partitions[partition].first; *offset < first; ++*offset) {
        g_autoptr(Pb__Record) record = record_unpack(broker_record(partition, *offset), NULL);
        promise_note_dropped(record);
    }
    tell("FAULT: partition %u drops the records before %" PRId64, partition,
         broker_first(partition));
    broker.on_news();
}

void broker_lose_all(void)
{
    tell("FAULT: the journal is lost");
    start_empty();
}

static void free_checkpoint(void *checkpoint)
{
    pb__checkpoint__free_unpacked(checkpoint, NULL);
}

void broker_add_target(void)
{
    start_tables();
    Bytes stored = bytes_of_block(broker_get(CHECKPOINT_NAME));
    Pb__Checkpoint *checkpoint =
        agenda_adopt(pb__checkpoint__unpack(NULL, stored.len, stored.data), free_checkpoint);
    g_autoptr(OriginSearch) search =
        origin_search_new(checkpoint->position, agenda_instant().wall, setup.partitions);
    for (unsigned i = 0; i < setup.partitions; i++) {
        for (int64_t offset = broker_end(i); !search->is_done[i] && offset-- > broker_first(i);) {
            g_autoptr(Pb__Record) record = record_unpack(broker_record(i, offset), NULL);
            origin_search_take(search, i, offset, record);
        }
        ours.origin_offsets[i] = origin_search_offset(search, i, broker_end(i));
    }
    ours.origin = (Pb__Origin){.journal = agenda_adopt(g_strdup(ours.id), g_free),
                               .n_offsets = setup.partitions,
                               .offsets = ours.origin_offsets,
                               .position = checkpoint->position};
}

static GTree *copy_state(GTree *state)
{
    GTree *copy = new_state();
    for (GTreeNode *at = g_tree_node_first(state); at != NULL; at = g_tree_node_next(at))
        g_tree_insert(copy, g_strdup(g_tree_node_key(at)), g_bytes_ref(g_tree_node_value(at)));
    return copy;
}

static BrokerTables copy_tables(void)
{
    BrokerTables copy = {.state = copy_state(ours.tables.state)};
    copy.letters = new_letters();
    for (GTreeNode *at = g_tree_node_first(broker_letters()); at != NULL; at = g_tree_node_next(at))
        letter_set_put(copy.letters, g_tree_node_value(at));
    return copy;
}

void broker_back_up(void)
{
    tell("the journal is backed up");
    BrokerBackup *backup = &broker.backup;
    for (unsigned i = 0; i < setup.partitions; i++) {
        backup->firsts[i] = broker_first(i);
        backup->ends[i] = broker_end(i);
    }
    backup->tail_state = copy_state(broker.tail_state);
    FOR_EACH_TARGET
        backup->tables[agenda_target] = copy_tables();
}

void broker_restore(void)
{
    tell("FAULT: the journal is restored from its backup");
    for (unsigned i = 0; i < setup.partitions; i++) {
        broker.partitions[i].first = broker.backup.firsts[i];
        g_ptr_array_set_size(broker.partitions[i].records, (int)broker.backup.ends[i]);
    }
    broker.tail_state = broker.backup.tail_state;
    FOR_EACH_TARGET {
        ours.generation++;
        ours.tables = broker.backup.tables[agenda_target];
    }
    census_count(SAW_RESTORE);
}

void broker_heal(void)
{
    memset(broker.down_until, 0, sizeof broker.down_until);
    broker.flaky_until = broker.slow_until = 0;
    broker.on_news();
}
