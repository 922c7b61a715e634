#include "ask.h"

#define MOST_SPARE 8192
#define MOST_SPARE_BYTES 2048

static void put(GString *text, size_t at, Bytes bytes)
{
    text->len = at;
    if (bytes.len > 0)
        memcpy(bytes_extend(text, bytes.len), bytes.data, bytes.len);
}

Ask *ask_new(AskQueue *spare, Bytes key)
{
    Ask *ask = ask_queue_pop(spare);
    GString *text = ask != NULL ? ask->text : g_string_new(NULL);
    if (ask == NULL)
        ask = g_new(Ask, 1);
    *ask = (Ask){.text = text, .key_len = key.len};
    put(text, 0, key);
    return ask;
}

static void ask_free(Ask *ask)
{
    g_string_free(ask->text, TRUE);
    g_free(ask);
}

void ask_recycle(AskQueue *spare, Ask *ask)
{
    if (spare->count == MOST_SPARE || ask->text->allocated_len > MOST_SPARE_BYTES) {
        ask_free(ask);
        return;
    }
    /* The last used is the next used, while the processor still has it at hand. */
    ask->behind = spare->first;
    spare->first = ask;
    spare->count++;
}

void ask_free_all(AskQueue *queue)
{
    for (Ask *ask; (ask = ask_queue_pop(queue)) != NULL;)
        ask_free(ask);
}

void ask_set_answer(Ask *ask, Answer answer)
{
    ask->kind = answer.kind;
    ask->fields = answer.fields;
    put(ask->text, ask->key_len, answer.bytes);
}

void ask_drop_bytes(Ask *ask)
{
    g_autoptr(GString) large = ask->text;
    ask->text = g_string_new_len(large->str, ask->key_len);
}
