#include "cachetail/journal/letters.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/log.h"
#include "cachetail/base/message.h"
#include "cachetail/journal/publish.h"

#include "letter.pb-c.h"

#define DROP_MARK "letters/dropped"
#define WRITE_SIZE (1 << 20) /* letters and their keys go to the journal in about such steps */
#define WRITE_ITEMS 4096     /* on its way, each takes much more memory than its bytes */

G_STATIC_ASSERT((int)LETTER_KEY == PB__LETTER__KIND__KEY &&
                (int)LETTER_RANGE == PB__LETTER__KIND__RANGE &&
                (int)LETTER_MALFORMED == PB__LETTER__KIND__MALFORMED);

Digest letter_digest(const Letter *letter)
{
    uint64_t salt = (uint64_t)letter->partition << 8 | letter->kind;
    if (letter->kind == LETTER_RANGE)
        return digest_of(bytes_of_text(letter->node), salt);
    if (letter->field.data != NULL)
        salt = digest_of(letter->field, salt).bits;
    return digest_of(letter->key, salt);
}

/* ---- Writing ---- */

static char *text_or_empty(const char *text)
{
    return (char *)(text != NULL ? text : "");
}

/* printf() would take as long as all the rest of reading a letter. */
static void append_number(GString *out, size_t number)
{
    if (number >= 10)
        append_number(out, number / 10);
    g_string_append_c(out, (char)('0' + number % 10));
}

static void append_name(GString *out, const Letter *letter)
{
    append_number(out, letter->partition);
    if (letter->kind == LETTER_RANGE) {
        g_string_append_printf(out, "/range/%s", text_or_empty(letter->node));
    } else if (letter->kind == LETTER_MALFORMED) {
        g_string_append_printf(out, "/record/%" G_GINT64_FORMAT, letter->offset);
    } else if (letter->field.data == NULL) {
        bytes_append(g_string_append(out, "/key/"), letter->key);
    } else {
        append_number(g_string_append(out, "/field/"), letter->key.len);
        bytes_append(g_string_append_c(out, '/'), letter->key);
        bytes_append(out, letter->field);
    }
}

static void append_value(GString *out, const Letter *letter)
{
    Pb__Letter stored = PB__LETTER__INIT;
    stored.kind = (Pb__Letter__Kind)letter->kind;
    stored.partition = letter->partition;
    stored.offset = letter->offset;
    stored.error = text_or_empty(letter->error);
    stored.attempts = MAX(letter->attempts, 1); /* and so a value is never empty */
    stored.first_failed = letter->first_failed;
    stored.last_failed = letter->last_failed;
    stored.mapping = text_or_empty(letter->mapping);
    stored.key = (ProtobufCBinaryData){letter->key.len, (uint8_t *)letter->key.data};
    stored.has_field = letter->field.data != NULL;
    stored.field = (ProtobufCBinaryData){letter->field.len, (uint8_t *)letter->field.data};
    stored.node = text_or_empty(letter->node);
    stored.from = letter->from;
    stored.to = letter->to;
    message_append(out, &stored.base);
}

typedef struct {
    Journal *journal;
    GString *text; /* names and values, end to end */
    GArray *items; /* of KvItem, with lengths only: `text` may still move */
} Writer;

static Writer writer_start(Journal *journal)
{
    return (Writer){journal, g_string_new(NULL), g_array_new(false, false, sizeof(KvItem))};
}

static void writer_clear(Writer *writer)
{
    g_string_free(writer->text, true);
    g_array_unref(writer->items);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Writer, writer_clear)

static bool writer_flush(Writer *writer, GError **error)
{
    KvItem *items = (void *)writer->items->data;
    const uint8_t *next = (const uint8_t *)writer->text->str;
    for (guint i = 0; i < writer->items->len; i++) {
        items[i].name.data = next;
        items[i].value.data = items[i].value.len > 0 ? next + items[i].name.len : NULL;
        next += items[i].name.len + items[i].value.len;
    }
    bool done = journal_put(writer->journal, KV_LETTERS, items, writer->items->len, error);
    g_string_truncate(writer->text, 0);
    g_array_set_size(writer->items, 0);
    return done;
}

static bool writer_add(Writer *writer, const Letter *letter, bool keep, GError **error)
{
    KvItem item = {0};
    size_t start = writer->text->len;
    append_name(writer->text, letter);
    item.name.len = writer->text->len - start;
    if (keep)
        append_value(writer->text, letter);
    item.value.len = writer->text->len - start - item.name.len;
    g_array_append_val(writer->items, item);
    return (writer->text->len < WRITE_SIZE && writer->items->len < WRITE_ITEMS) ||
           writer_flush(writer, error);
}

static bool write_all(Journal *journal, const Letter *letters, size_t count, bool keep,
                      GError **error)
{
    g_auto(Writer) writer = writer_start(journal);
    for (size_t i = 0; i < count; i++)
        if (!writer_add(&writer, &letters[i], keep, error))
            return false;
    return writer_flush(&writer, error);
}

bool letters_put(Journal *journal, const Letter *letters, size_t count, GError **error)
{
    return write_all(journal, letters, count, true, error);
}

bool letters_remove(Journal *journal, const Letter *letters, size_t count, GError **error)
{
    return write_all(journal, letters, count, false, error);
}

/* ---- Reading ---- */

typedef struct {
    Journal *journal;
    bool (*visit)(const Letter *letter, void *data);
    void *data;
    GString *name;
} Reading;

static Bytes bytes_of_binary(ProtobufCBinaryData binary)
{
    return binary.len > 0 ? bytes_of(binary.data, binary.len) : bytes_of_text("");
}

static Letter letter_of(const Pb__Letter *stored)
{
    return (Letter){.kind = (LetterKind)stored->kind,
                    .partition = stored->partition,
                    .offset = stored->offset,
                    .error = stored->error,
                    .attempts = stored->attempts,
                    .first_failed = stored->first_failed,
                    .last_failed = stored->last_failed,
                    .mapping = stored->mapping,
                    .key = bytes_of_binary(stored->key),
                    .field = stored->has_field ? bytes_of_binary(stored->field) : NO_FIELD,
                    .node = stored->node,
                    .from = stored->from,
                    .to = stored->to};
}

/* A letter that lies under another name than its own could never be removed. */
static bool is_sound(const Reading *reading, const Letter *letter, Bytes name)
{
    append_name(g_string_truncate(reading->name, 0), letter);
    return letter->kind <= LETTER_MALFORMED && letter->key.len <= RECORD_KEY_LIMIT &&
           letter->field.len <= RECORD_KEY_LIMIT && letter->from >= 0 &&
           letter->from <= letter->to && bytes_equal(name, bytes_of_string(reading->name));
}

static bool read_letter(const KvItem *item, void *data)
{
    const Reading *reading = data;
    Pb__Letter *stored = pb__letter__unpack(NULL, item->value.len, item->value.data);
    Letter letter = stored != NULL ? letter_of(stored) : (Letter){0};
    bool more = true;
    if (stored == NULL || !is_sound(reading, &letter, item->name))
        log_warning("passing over an item among the dead letters that is not one");
    else if (letter.partition < journal_partitions(reading->journal))
        more = reading->visit(&letter, reading->data);
    /* Otherwise it is from a lost journal with more partitions, and the loss caused a sweep. */
    pb__letter__free_unpacked(stored, NULL);
    return more;
}

bool letters_each(Journal *journal, unsigned partition,
                  bool (*visit)(const Letter *letter, void *data), void *data, GError **error)
{
    g_autofree char *prefix =
        partition == EVERY_PARTITION ? g_strdup("") : g_strdup_printf("%u/", partition);
    g_autoptr(GString) name = g_string_new(NULL);
    Reading reading = {journal, visit, data, name};
    return journal_each(journal, KV_LETTERS, bytes_of_text(prefix), read_letter, &reading, error);
}

/* ---- Replaying ---- */

typedef struct {
    Journal *journal;
    LetterFilter filter;
    void *data;
    Batch **batches; /* one for each partition */
    size_t size;
    size_t count;
    GError *error;
} Replay;

static bool replay_batch(Replay *replay, unsigned partition, Pb__Redo *redo)
{
    Pb__Record header = PB__RECORD__INIT;
    header.time = clock_wall();
    header.replay = true;
    header.redo = redo;
    g_autoptr(Batch) batch = g_steal_pointer(&replay->batches[partition]);
    replay->batches[partition] = batch_new();
    replay->size -= batch_size(batch);
    return batch_publish_to(batch, replay->journal, partition, &header, &replay->error);
}

static bool replay_batches(Replay *replay)
{
    for (unsigned i = 0; i < journal_partitions(replay->journal); i++)
        if (!replay_batch(replay, i, NULL))
            return false;
    return true;
}

static bool replay_letter(const Letter *letter, void *data)
{
    Replay *replay = data;
    if (letter->kind == LETTER_MALFORMED || !replay->filter(letter, replay->data))
        return true;
    replay->count++;
    if (letter->kind == LETTER_RANGE) {
        Pb__Redo redo = PB__REDO__INIT;
        redo.node = (char *)letter->node;
        redo.from = letter->from;
        redo.to = letter->to;
        return replay_batch(replay, letter->partition, NULL) &&
               replay_batch(replay, letter->partition, &redo);
    }
    Batch *batch = replay->batches[letter->partition];
    replay->size -= batch_size(batch);
    batch_add_key(batch, g_quark_from_string(letter->mapping), letter->key, letter->field);
    replay->size += batch_size(batch);
    return replay->size < WRITE_SIZE || replay_batches(replay);
}

/* Ends a visit in which the visitor may have failed. */
static bool finish(bool visited, GError *failure, GError **error)
{
    if (failure != NULL)
        g_propagate_error(error, failure);
    return visited && failure == NULL;
}

bool letters_replay(Journal *journal, LetterFilter filter, void *data, size_t *count,
                    GError **error)
{
    unsigned partitions = journal_partitions(journal);
    g_autofree Batch **batches = g_new(Batch *, partitions);
    for (unsigned i = 0; i < partitions; i++)
        batches[i] = batch_new();
    Replay replay = {.journal = journal, .filter = filter, .data = data, .batches = batches};
    bool visited = letters_each(journal, EVERY_PARTITION, replay_letter, &replay, error);
    if (visited && replay.error == NULL)
        replay_batches(&replay);
    for (unsigned i = 0; i < partitions; i++)
        batch_free(batches[i]);
    *count = replay.count;
    return finish(visited, replay.error, error);
}

/* ---- Dropping ---- */

typedef struct {
    Writer *writer;
    LetterFilter filter;
    void *data;
    size_t count;
    GError *error;
} Drop;

static bool drop_letter(const Letter *letter, void *data)
{
    Drop *drop = data;
    if (!drop->filter(letter, drop->data))
        return true;
    drop->count++;
    return writer_add(drop->writer, letter, false, &drop->error);
}

static bool drop_once(Journal *journal, LetterFilter filter, void *data, size_t *count,
                      GError **error)
{
    g_auto(Writer) writer = writer_start(journal);
    Drop drop = {.writer = &writer, .filter = filter, .data = data};
    bool visited = letters_each(journal, EVERY_PARTITION, drop_letter, &drop, error);
    *count = drop.count;
    uint64_t mark = (uint64_t)g_random_int() << 32 | g_random_int();
    KvItem item = {bytes_of_text(DROP_MARK), bytes_of(&mark, sizeof mark)};
    return finish(visited, drop.error, error) && writer_flush(&writer, error) &&
           (drop.count == 0 || journal_put(journal, KV_STATE, &item, 1, error));
}

/* A worker that has not yet seen the new mark may put a letter back, so look again. Keys that keep
 * changing and failing make new letters for ever, so not too often. */
bool letters_drop(Journal *journal, LetterFilter filter, void *data, size_t *count, GError **error)
{
    bool done = drop_once(journal, filter, data, count, error);
    size_t again = *count;
    for (int round = 0; done && again > 0 && round < 3; round++)
        done = drop_once(journal, filter, data, &again, error);
    return done;
}

bool letters_drop_mark(Journal *journal, uint64_t *mark, GError **error)
{
    g_autoptr(GBytes) value = NULL;
    if (!journal_get(journal, DROP_MARK, &value, error))
        return false;
    *mark = 0;
    if (value != NULL && g_bytes_get_size(value) == sizeof *mark)
        memcpy(mark, g_bytes_get_data(value, NULL), sizeof *mark);
    return true;
}
