#include "cachetail/journal/letters.h"

#include "cachetail/base/log.h"
#include "cachetail/base/message.h"

#include "letter.pb-c.h"

#define DROP_MARK "letters/dropped"
#define WRITE_SIZE (1 << 20) /* letters and their keys go to the journal in about such steps */
#define WRITE_ITEMS 4096     /* on its way, each takes much more memory than its bytes */

G_STATIC_ASSERT((int)LETTER_KEY == PB__LETTER__KIND__KEY &&
                (int)LETTER_RANGE == PB__LETTER__KIND__RANGE &&
                (int)LETTER_MALFORMED == PB__LETTER__KIND__MALFORMED);

/* ---- Writing ---- */

static void append_name(GString *out, const Letter *letter)
{
    g_string_append_printf(out, "%u/", letter->partition);
    if (letter->kind == LETTER_RANGE && letter->mapping[0] != '\0') {
        g_string_append_printf(out, "mapping/%s", letter->mapping);
    } else if (letter->kind == LETTER_RANGE) {
        g_string_append_printf(out, "range/%s", letter->node);
    } else if (letter->kind == LETTER_MALFORMED) {
        g_string_append_printf(out, "record/%" G_GINT64_FORMAT, letter->offset);
    } else if (letter->field.data == NULL) {
        bytes_append(g_string_append(out, "key/"), letter->key);
    } else {
        g_string_append_printf(out, "field/%zu/", letter->key.len);
        bytes_append(out, letter->key);
        bytes_append(out, letter->field);
    }
}

static void append_value(GString *out, const Letter *letter)
{
    Pb__Letter stored = PB__LETTER__INIT;
    stored.kind = (Pb__Letter__Kind)letter->kind;
    stored.partition = letter->partition;
    stored.offset = letter->offset;
    stored.error = (char *)letter->error;
    stored.attempts = MAX(letter->attempts, 1); /* and so a value is never empty */
    stored.first_failed = letter->first_failed;
    stored.last_failed = letter->last_failed;
    stored.mapping = (char *)letter->mapping;
    stored.key = (ProtobufCBinaryData){letter->key.len, (uint8_t *)letter->key.data};
    stored.has_field = letter->field.data != NULL;
    stored.field = (ProtobufCBinaryData){letter->field.len, (uint8_t *)letter->field.data};
    stored.node = (char *)letter->node;
    stored.from = letter->from;
    stored.to = letter->to;
    message_append(out, &stored.base);
}

static bool write_all(Journal *journal, GTree *letters, bool keep, GError **error)
{
    g_autoptr(GStringChunk) texts = g_string_chunk_new(WRITE_SIZE / 16);
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree KvItem *items = g_new(KvItem, WRITE_ITEMS);
    for (GTreeNode *at = g_tree_node_first(letters); at != NULL; g_string_chunk_clear(texts)) {
        size_t count = 0;
        for (size_t size = 0; at != NULL && size < WRITE_SIZE && count < WRITE_ITEMS;
             at = g_tree_node_next(at), size += text->len) {
            append_name(g_string_truncate(text, 0), g_tree_node_value(at));
            size_t name_length = text->len;
            if (keep)
                append_value(text, g_tree_node_value(at));
            const uint8_t *copy = bytes_keep(texts, bytes_of_string(text)).data;
            items[count++] =
                (KvItem){bytes_of(copy, name_length),
                         bytes_of(keep ? copy + name_length : NULL, text->len - name_length)};
        }
        if (!journal_put(journal, KV_LETTERS, items, count, error))
            return false;
    }
    return true;
}

bool letters_put(Journal *journal, GTree *letters, GError **error)
{
    return write_all(journal, letters, true, error);
}

bool letters_remove(Journal *journal, GTree *letters, GError **error)
{
    return write_all(journal, letters, false, error);
}

/* ---- Reading ---- */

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
static bool is_well_formed(const Letter *letter, Bytes name)
{
    g_autoptr(GString) own_name = g_string_new(NULL);
    append_name(own_name, letter);
    return letter->kind <= LETTER_MALFORMED && letter->key.len <= RECORD_KEY_LIMIT &&
           letter->field.len <= RECORD_KEY_LIMIT && letter->from >= 0 &&
           letter->from <= letter->to && bytes_equal(name, bytes_of_string(own_name));
}

/* Leaves out those of partitions that only a lost journal had, since its loss caused a sweep. */
GTree *letters_read(Journal *journal, LetterFilter filter, void *data, GError **error)
{
    g_autoptr(GPtrArray) items = journal_select(journal, KV_LETTERS, bytes_of_text(""), error);
    GTree *set = items != NULL ? letter_set_new() : NULL;
    for (guint i = 0; items != NULL && i < items->len; i++) {
        const KvItem *item = items->pdata[i];
        Pb__Letter *stored = pb__letter__unpack(NULL, item->value.len, item->value.data);
        Letter letter = stored != NULL ? letter_of(stored) : (Letter){0};
        if (stored == NULL || !is_well_formed(&letter, item->name))
            log_warning("passing over an item among the dead letters that is not one");
        else if (letter.partition < journal_partitions(journal) &&
                 (filter == NULL || filter(&letter, data)))
            letter_set_put(set, &letter);
        pb__letter__free_unpacked(stored, NULL);
    }
    return set;
}

/* ---- Dropping ---- */

static bool drop_once(Journal *journal, LetterFilter filter, void *data, size_t *count,
                      GError **error)
{
    g_autoptr(GTree) letters = letters_read(journal, filter, data, error);
    if (letters == NULL)
        return false;
    *count = g_tree_nnodes(letters);
    uint64_t mark = (uint64_t)g_random_int() << 32 | g_random_int();
    KvItem item = {bytes_of_text(DROP_MARK), bytes_of(&mark, sizeof mark)};
    return *count == 0 || (letters_remove(journal, letters, error) &&
                           journal_put(journal, KV_STATE, &item, 1, error));
}

/* A worker that has not yet seen the new mark may put a letter back, so look again. Keys that keep
 * changing and failing make new letters for ever, so not too often. */
bool letters_drop(Journal *journal, LetterFilter filter, void *data, size_t *count, GError **error)
{
    bool done = drop_once(journal, filter, data, count, error);
    size_t again = done ? *count : 0;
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
