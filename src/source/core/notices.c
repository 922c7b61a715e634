#include "notices.h"

void notices_add(GQueue *notices, ReadAction action)
{
    g_queue_push_tail(notices, g_memdup2(&action, sizeof action));
}

void notices_log(GQueue *notices, LogLevel level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    notices_add(notices, (ReadAction){.kind = READ_LOG, .log = {level, text}});
}

void notice_free(void *action)
{
    ReadAction *notice = action;
    if (notice->kind == READ_LOG)
        g_free((char *)notice->log.text);
    else if (notice->kind == READ_SHOW_BROKEN)
        g_hash_table_unref(notice->broken);
    g_free(notice);
}
