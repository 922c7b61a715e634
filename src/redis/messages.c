#include "cachetail/redis/messages.h"

RedisFault redis_classify(const char *message)
{
    static const struct {
        const char *start;
        RedisFault fault;
    } known[] = {
        {"MOVED ", REDIS_FAULT_MOVED},         {"ASK ", REDIS_FAULT_ASK},
        {"TRYAGAIN ", REDIS_FAULT_SPLIT},      {"NOPERM ", REDIS_FAULT_REFUSED},
        {"WRONGTYPE ", REDIS_FAULT_REFUSED},   {"CROSSSLOT ", REDIS_FAULT_REFUSED},
        {"READONLY ", REDIS_FAULT_NOT_MASTER}, {"MASTERDOWN ", REDIS_FAULT_NOT_MASTER},
        {"REDIRECT ", REDIS_FAULT_NOT_MASTER}, {"NOAUTH ", REDIS_FAULT_NOT_MASTER},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
        if (g_str_has_prefix(message, known[i].start))
            return known[i].fault;
    return REDIS_FAULT_RETRY;
}

bool redis_refusal_lasts(Bytes refusal)
{
    return bytes_start_with(refusal, bytes_of_text("NOPERM ")) ||
           bytes_start_with(refusal, bytes_of_text("NOPROTO ")) ||
           bytes_start_with(refusal, bytes_of_text("ERR "));
}

ScanPage *scan_page_new(const Bytes *names, size_t count)
{
    size_t size = sizeof(ScanPage) + count * sizeof(Bytes);
    for (size_t i = 0; i < count; i++)
        size += names[i].len;
    ScanPage *page = g_malloc(size);
    page->count = count;
    uint8_t *text = (uint8_t *)&page->names[count];
    for (size_t i = 0; i < count; i++) {
        if (names[i].len > 0)
            memcpy(text, names[i].data, names[i].len);
        page->names[i] = bytes_of(text, names[i].len);
        text += names[i].len;
    }
    return page;
}
