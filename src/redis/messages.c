#include "cachetail/redis/messages.h"

/* Redis's code, which Redis Enterprise may put after ERR; or a proxy's own words for it. */
bool redis_wants_one_slot(const char *message)
{
    return g_str_has_prefix(message, "CROSSSLOT ") ||
           (g_str_has_prefix(message, "ERR ") &&
            (strstr(message, "CROSSSLOT") != NULL || strstr(message, " same slot") != NULL));
}

RedisFault redis_classify(const char *message)
{
    static const struct {
        const char *start;
        RedisFault fault;
    } known[] = {
        {"MOVED ", REDIS_FAULT_MOVED},           {"ASK ", REDIS_FAULT_ASK},
        {"TRYAGAIN ", REDIS_FAULT_SPLIT},        {"NOPERM ", REDIS_FAULT_REFUSED},
        {"WRONGTYPE ", REDIS_FAULT_REFUSED},     {"READONLY ", REDIS_FAULT_NOT_MASTER},
        {"MASTERDOWN ", REDIS_FAULT_NOT_MASTER}, {"REDIRECT ", REDIS_FAULT_NOT_MASTER},
        {"NOAUTH ", REDIS_FAULT_NOT_MASTER},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
        if (g_str_has_prefix(message, known[i].start))
            return known[i].fault;
    return redis_wants_one_slot(message) ? REDIS_FAULT_REFUSED : REDIS_FAULT_RETRY;
}

/* Each service has its own words for a command that it lacks, so it is the others that are listed:
 * those that tell of the server's state, and would meet any command. */
bool redis_refusal_lasts(Bytes refusal)
{
    static const char *const states[] = {"LOADING ", "BUSY ",   "CLUSTERDOWN ", "MISCONF ",
                                         "OOM ",     "DENIED ", "NOREPLICAS ",  "ERR max "};
    g_autofree char *message = g_strndup((const char *)refusal.data, refusal.len);
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++)
        if (g_str_has_prefix(message, states[i]))
            return false;
    RedisFault fault = redis_classify(message);
    return fault == REDIS_FAULT_RETRY || fault == REDIS_FAULT_REFUSED;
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
