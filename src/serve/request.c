#include "request.h"

#define MOST_SPARE 8192
#define MOST_SPARE_BYTES 2048

static void put(GString *text, size_t at, Bytes bytes)
{
    text->len = at;
    if (bytes.len > 0)
        memcpy(bytes_extend(text, bytes.len), bytes.data, bytes.len);
}

KeyRequest *request_new(RequestQueue *spare, Bytes key)
{
    KeyRequest *request = request_queue_pop(spare);
    GString *text = request != NULL ? request->text : g_string_new(NULL);
    if (request == NULL)
        request = g_new(KeyRequest, 1);
    *request = (KeyRequest){.text = text, .key_len = key.len};
    put(text, 0, key);
    return request;
}

static void request_free(KeyRequest *request)
{
    g_string_free(request->text, TRUE);
    g_free(request);
}

void request_recycle(RequestQueue *spare, KeyRequest *request)
{
    if (spare->count == MOST_SPARE || request->text->allocated_len > MOST_SPARE_BYTES) {
        request_free(request);
        return;
    }
    /* The last used is the next used, while it is still in the processor's cache. */
    request->behind = spare->first;
    spare->first = request;
    spare->count++;
}

void request_free_all(RequestQueue *queue)
{
    for (KeyRequest *request; (request = request_queue_pop(queue)) != NULL;)
        request_free(request);
}

void request_set_answer(KeyRequest *request, Answer answer)
{
    request->kind = answer.kind;
    request->fields = answer.fields;
    put(request->text, request->key_len, answer.bytes);
}

void request_drop_bytes(KeyRequest *request)
{
    g_autoptr(GString) large = request->text;
    request->text = g_string_new_len(large->str, request->key_len);
}
