/* Drives a journal: `journal CONFIG`, then a JSON array a line, such as ["get", "name"]. Each is
 * answered by a line: {"result": ...}, or {"error": "...", "code": its ErrorCode}. Strings stand
 * for bytes, as Latin-1. */
#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/journal/letters.h"
#include "cachetail/journal/publish.h"

#include <jansson.h>
#include <signal.h>
#include <stdio.h>

static Config *config;
static Journal *journal;
static JournalCursor *cursor;
static JournalClaim *claims[2];
static Waker *waker;
static GPtrArray *scratch; /* freed after each request */
static json_t *request;
static GError *error;

static int64_t number_in(const json_t *array, size_t index)
{
    return json_integer_value(json_array_get(array, index));
}

static Bytes bytes_from(const json_t *string)
{
    if (!json_is_string(string))
        return NO_FIELD;
    gsize length = 0;
    char *data = g_convert(json_string_value(string), (gssize)json_string_length(string), "LATIN1",
                           "UTF-8", NULL, &length, NULL);
    g_ptr_array_add(scratch, data);
    return bytes_of(data, length);
}

static Bytes bytes_in(const json_t *array, size_t index)
{
    return bytes_from(json_array_get(array, index));
}

static json_t *json_from(Bytes bytes)
{
    gsize length = 0;
    g_autofree char *text = g_convert(bytes.len > 0 ? (const char *)bytes.data : "",
                                      (gssize)bytes.len, "UTF-8", "LATIN1", NULL, &length, NULL);
    return json_stringn(text, length);
}

static json_t *close_all(void)
{
    g_clear_pointer(&cursor, journal_cursor_free);
    g_clear_pointer(&claims[ROLE_TAIL], journal_claim_free);
    g_clear_pointer(&claims[ROLE_APPLY], journal_claim_free);
    g_clear_pointer(&journal, journal_close);
    return NULL;
}

static json_t *open_journal(void)
{
    close_all();
    journal = journal_open(config, (JournalAccess)number_in(request, 1), &error);
    return journal == NULL ? NULL
                           : json_pack("{s:s, s:i}", "id", journal_id(journal), "partitions",
                                       journal_partitions(journal));
}

static json_t *probe(void)
{
    g_autofree char *found = journal_probe(config, &error);
    return json_string(found);
}

static json_t *lost(void)
{
    return json_boolean(journal_is_lost(journal));
}

/* partition, record, how many times */
static json_t *append(void)
{
    size_t count = MAX(number_in(request, 3), 1);
    Bytes record = bytes_in(request, 2);
    g_autofree JournalEntry *entries = g_new(JournalEntry, count);
    for (size_t i = 0; i < count; i++)
        entries[i] = (JournalEntry){.partition = number_in(request, 1), .record = record};
    return journal_append(journal, entries, count, &error) ? json_integer(entries[0].offset) : NULL;
}

/* Asks about the partition together with all before it. */
static json_t *bounds(void)
{
    unsigned partition = number_in(request, 1);
    g_autofree Stretch *kept = g_new0(Stretch, partition + 1);
    journal_bounds(journal, 0, partition + 1, kept, &error);
    return json_pack("[I, I]", (json_int_t)kept[partition].from, (json_int_t)kept[partition].to);
}

static json_t *release(void)
{
    journal_release(journal, 0, number_in(request, 1));
    return NULL;
}

/* table, [[name, value or null], ...] */
static json_t *put(void)
{
    const json_t *pairs = json_array_get(request, 2);
    g_autofree KvItem *items = g_new(KvItem, json_array_size(pairs));
    for (size_t i = 0; i < json_array_size(pairs); i++)
        items[i] =
            (KvItem){bytes_in(json_array_get(pairs, i), 0), bytes_in(json_array_get(pairs, i), 1)};
    journal_put(journal, (KvTable)number_in(request, 1), items, json_array_size(pairs), &error);
    return NULL;
}

static json_t *get(void)
{
    g_autoptr(GBytes) value = NULL;
    journal_get(journal, (const char *)bytes_in(request, 1).data, &value, &error);
    return value == NULL
               ? NULL
               : json_from(bytes_of(g_bytes_get_data(value, NULL), g_bytes_get_size(value)));
}

static json_t *each(void)
{
    json_t *pairs = json_array();
    g_autoptr(GPtrArray) items =
        journal_select(journal, (KvTable)number_in(request, 1), bytes_in(request, 2), &error);
    for (guint i = 0; items != NULL && i < items->len; i++) {
        const KvItem *item = items->pdata[i];
        json_array_append_new(pairs,
                              json_pack("[o, o]", json_from(item->name), json_from(item->value)));
    }
    return pairs;
}

static json_t *seek(void)
{
    if (cursor != NULL || (cursor = journal_cursor_new(journal, waker, &error)) != NULL)
        journal_cursor_seek(cursor, number_in(request, 1), number_in(request, 2));
    return NULL;
}

static json_t *drop(void)
{
    journal_cursor_drop(cursor, number_in(request, 1));
    return NULL;
}

/* Looks again only when woken, so a wake-up that is missed is a failure. */
static CursorResult await_entry(JournalEntry *entry)
{
    int64_t deadline = clock_now() + 30 * SECOND;
    CursorResult result;
    while ((result = journal_cursor_next(cursor, entry)) == CURSOR_IDLE)
        if (!waker_wait(waker, deadline) && clock_now() >= deadline) {
            error_fail(&error, "nothing to read");
            break;
        }
    return result;
}

/* Reads that many entries, and answers with the last: [partition, offset, record or null]. */
static json_t *next(void)
{
    JournalEntry entry = {0};
    CursorResult result = await_entry(&entry);
    for (int64_t i = 1; i < number_in(request, 1) && result == CURSOR_ENTRY; i++)
        result = await_entry(&entry);
    return json_pack("[i, I, o?]", entry.partition, (json_int_t)entry.offset,
                     result == CURSOR_ENTRY ? json_from(entry.record) : NULL);
}

/* Reads what there is without waiting, and answers with the number of entries. */
static json_t *poll_cursor(void)
{
    json_int_t count = 0;
    for (JournalEntry entry; journal_cursor_next(cursor, &entry) != CURSOR_IDLE;)
        count++;
    return json_integer(count);
}

static json_t *next_record(void)
{
    JournalEntry entry = {0};
    g_autoptr(Pb__Record) record =
        await_entry(&entry) == CURSOR_ENTRY ? record_unpack(entry.record, &error) : NULL;
    if (record == NULL)
        return NULL;
    json_t *keys = json_array();
    for (RecordKeys at = {.record = record}; record_next_key(&at);)
        json_array_append_new(keys, json_pack("[s, o, o?]", at.mapping, json_from(at.key),
                                              at.field.data != NULL ? json_from(at.field) : NULL));
    const Pb__Redo *redo = record->redo;
    return json_pack("{s:i, s:i, s:o, s:b, s:o?}", "partition", entry.partition, "kind",
                     record->kind, "keys", keys, "replay", record->replay, "redo",
                     redo == NULL ? NULL
                                  : json_pack("[s, I, I]", redo->node, (json_int_t)redo->from,
                                              (json_int_t)redo->to));
}

/* kind, [key, ...]. Answers with the partition of each key. */
static json_t *publish(void)
{
    g_autoptr(Batch) batch = batch_new();
    json_t *partitions = json_array();
    const json_t *keys = json_array_get(request, 2);
    for (size_t i = 0; i < json_array_size(keys); i++) {
        Bytes key = bytes_in(keys, i);
        batch_add_key(batch, g_quark_from_string("m"), key, NO_FIELD);
        json_array_append_new(partitions,
                              json_integer(record_partition_of(key, journal_partitions(journal))));
    }
    Pb__Record header = PB__RECORD__INIT;
    header.kind = (Pb__Record__Kind)number_in(request, 1);
    header.time = 1;
    batch_publish(batch, journal, header, &error);
    return partitions;
}

/* [[kind, partition, offset, error, mapping or node, key, field], ...] */
static json_t *put_letters(void)
{
    const json_t *rows = json_array_get(request, 1);
    g_autofree Letter *letters = g_new(Letter, json_array_size(rows));
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        Letter *letter = &letters[i];
        *letter = (Letter){.kind = (LetterKind)number_in(row, 0),
                           .partition = number_in(row, 1),
                           .offset = number_in(row, 2),
                           .to = number_in(row, 2),
                           .error = (const char *)bytes_in(row, 3).data,
                           .key = bytes_in(row, 5),
                           .field = bytes_in(row, 6),
                           .attempts = 1,
                           .first_failed = DAY,
                           .last_failed = DAY + number_in(row, 2)}; /* later records fail later */
        *(letter->kind == LETTER_KEY ? &letter->mapping : &letter->node) =
            (const char *)bytes_in(row, 4).data;
    }
    g_autoptr(GTree) set = letter_set_new();
    for (size_t i = 0; i < json_array_size(rows); i++)
        letter_set_put(set, &letters[i]);
    letters_put(journal, set, &error);
    return NULL;
}

static json_t *claim(void)
{
    Role role = (Role)number_in(request, 1);
    claims[role] = journal_claim(journal, role, waker, &error);
    return NULL;
}

static json_t *count_claims(void)
{
    unsigned count = 0;
    journal_count_claims(journal, (Role)number_in(request, 1), &count, &error);
    return json_integer(count);
}

static json_t *held(void)
{
    json_t *partitions = json_array();
    for (unsigned i = 0; i < journal_partitions(journal); i++)
        if (journal_claim_holds(claims[number_in(request, 1)], i))
            json_array_append_new(partitions, json_integer(i));
    return partitions;
}

static json_t *perform(const char *name)
{
    static const struct {
        const char *name;
        json_t *(*perform)(void);
    } requests[] = {
        {"open", open_journal}, {"close", close_all},
        {"probe", probe},       {"lost", lost},
        {"append", append},     {"bounds", bounds},
        {"release", release},   {"put", put},
        {"get", get},           {"each", each},
        {"seek", seek},         {"drop", drop},
        {"next", next},         {"next_record", next_record},
        {"publish", publish},   {"put_letters", put_letters},
        {"claim", claim},       {"held", held},
        {"poll", poll_cursor},  {"count_claims", count_claims},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(requests); i++)
        if (g_str_equal(name, requests[i].name))
            return requests[i].perform();
    g_error("no such request: %s", name);
}

int main(int argc, char **argv)
{
    g_assert(argc == 2);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    config = config_load(argv[1], &error);
    g_assert_no_error(error);
    waker = waker_new();
    scratch = g_ptr_array_new_with_free_func(g_free);
    while ((request = json_loadf(stdin, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL)) != NULL) {
        json_t *answer =
            json_pack("{s:o?}", "result", perform(json_string_value(json_array_get(request, 0))));
        if (error != NULL) {
            json_object_set_new(answer, "error", json_from(bytes_of_text(error->message)));
            json_object_set_new(answer, "code", json_integer(error->code));
        }
        json_dumpf(answer, stdout, JSON_ENSURE_ASCII);
        putchar('\n');
        fflush(stdout);
        json_decref(answer);
        json_decref(request);
        g_clear_error(&error);
        g_ptr_array_set_size(scratch, 0);
    }
    close_all();
    return 0;
}
