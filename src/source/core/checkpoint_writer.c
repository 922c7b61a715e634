#include "checkpoint_writer.h"

#include "cachetail/source/checkpoint.h"

#define CHECKPOINT_INTERVAL (100 * MILLISECOND)

static const char *const part_names[] = {SHAPES_NAME, CATALOG_NAME, CHECKPOINT_NAME};

typedef enum {
    WRITER_IDLE,
    WRITER_STORING, /* `part` of `storing`, at `due_at` */
    WRITER_RESTING, /* until `due_at` */
} CheckpointWriterState;

struct CheckpointWriter {
    CheckpointWriterState state;
    int64_t due_at;
    Snapshot waiting; /* it has no parts if there is none */
    uint64_t waiting_after;
    Snapshot storing;
    SnapshotPart part;
    Snapshot stored; /* what the journal is known to hold */
    Backoff backoff;
    GRand *random;
};

void snapshot_clear(Snapshot *snapshot)
{
    for (size_t i = 0; i < SNAPSHOT_PARTS; i++)
        g_clear_pointer(&snapshot->parts[i], g_bytes_unref);
}

CheckpointWriter *checkpoint_writer_new(GRand *random)
{
    CheckpointWriter *writer = g_new0(CheckpointWriter, 1);
    writer->random = random;
    return writer;
}

void checkpoint_writer_free(CheckpointWriter *writer)
{
    snapshot_clear(&writer->waiting);
    snapshot_clear(&writer->storing);
    snapshot_clear(&writer->stored);
    g_free(writer);
}

static bool has_waiting(const CheckpointWriter *writer)
{
    return writer->waiting.parts[SNAPSHOT_CHECKPOINT] != NULL;
}

bool checkpoint_writer_wants(const CheckpointWriter *writer)
{
    return writer->state == WRITER_IDLE && !has_waiting(writer);
}

bool checkpoint_writer_is_idle(const CheckpointWriter *writer)
{
    return writer->state != WRITER_STORING && !has_waiting(writer);
}

void checkpoint_writer_add(CheckpointWriter *writer, const Snapshot *snapshot, uint64_t after)
{
    snapshot_clear(&writer->waiting);
    for (size_t i = 0; i < SNAPSHOT_PARTS; i++)
        writer->waiting.parts[i] = g_bytes_ref(snapshot->parts[i]);
    writer->waiting_after = after;
}

static bool is_stored_already(const CheckpointWriter *writer, SnapshotPart part)
{
    GBytes *stored = writer->stored.parts[part];
    GBytes *value = writer->storing.parts[part];
    return stored != NULL && (stored == value || g_bytes_equal(stored, value));
}

bool checkpoint_writer_next(CheckpointWriter *writer, int64_t now, uint64_t complete,
                            SourcePut *put, int64_t *wake_at)
{
    if (writer->state != WRITER_STORING && has_waiting(writer) &&
        complete >= writer->waiting_after) {
        writer->state = WRITER_STORING;
        writer->storing = writer->waiting;
        writer->waiting = (Snapshot){0};
        writer->part = SNAPSHOT_SHAPES;
        writer->due_at = now;
    }
    if (writer->state != WRITER_IDLE && now < writer->due_at) {
        *wake_at = MIN(*wake_at, writer->due_at);
        return false;
    }
    if (writer->state != WRITER_STORING) {
        writer->state = WRITER_IDLE;
        return false;
    }
    while (writer->part != SNAPSHOT_CHECKPOINT && is_stored_already(writer, writer->part))
        writer->part++;
    /* A tail that finds no catalog for its checkpoint reads the server's anew. */
    *put = (SourcePut){part_names[writer->part], writer->storing.parts[writer->part],
                       .is_optional = writer->part != SNAPSHOT_CHECKPOINT};
    return true;
}

void checkpoint_writer_done(CheckpointWriter *writer, int64_t now, bool durable)
{
    g_assert(writer->state == WRITER_STORING);
    if (!durable) {
        writer->due_at = now + backoff_draw(&writer->backoff, writer->random);
        return;
    }
    writer->backoff = (Backoff){0};
    if (writer->part != SNAPSHOT_CHECKPOINT) {
        writer->part++;
        return;
    }
    snapshot_clear(&writer->stored);
    writer->stored = writer->storing;
    writer->storing = (Snapshot){0};
    writer->state = WRITER_RESTING;
    writer->due_at = now + CHECKPOINT_INTERVAL;
}
