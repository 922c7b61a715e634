#include "cachetail/base/jsonify.h"

#include "cachetail/base/clock.h"

#define END_OF_YEAR_9999 (INT64_C(253402300799) * SECOND)

void jsonify_bytes(json_t *object, const char *name, Bytes bytes)
{
    const char *text = bytes.len > 0 ? (const char *)bytes.data : "";
    if (json_object_set_new(object, name, json_stringn(text, bytes.len)) == 0)
        return;
    g_autofree char *printable = bytes_printable(bytes);
    json_object_set_new(object, name, json_string(printable));
    g_autoptr(GString) hex = g_string_new(NULL);
    for (size_t i = 0; i < bytes.len; i++)
        g_string_append_printf(hex, "%02x", bytes.data[i]);
    g_autofree char *hex_name = g_strconcat(name, "_hex", NULL);
    json_object_set_new(object, hex_name, json_string(hex->str));
}

char *jsonify_printable(const json_t *object, const char *name)
{
    const json_t *text = json_object_get(object, name);
    g_autofree char *hex_name = g_strconcat(name, "_hex", NULL);
    if (!json_is_string(text) || json_object_get(object, hex_name) != NULL)
        return g_strdup(json_string_value(text));
    return bytes_printable(bytes_of(json_string_value(text), json_string_length(text)));
}

json_t *jsonify_text(const char *text)
{
    if (text == NULL)
        return json_null();
    g_autoptr(GString) safe = g_string_new(NULL);
    bytes_append_harmless(safe, bytes_of_text(text));
    return json_string(safe->str);
}

json_t *jsonify_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return jsonify_text(text);
}

json_t *jsonify_time(int64_t time)
{
    time = CLAMP(time, 0, END_OF_YEAR_9999);
    g_autoptr(GDateTime) moment = g_date_time_new_from_unix_utc(time / SECOND);
    g_autofree char *seconds = g_date_time_format(moment, "%FT%T");
    return json_sprintf("%s.%03dZ", seconds, (int)(time % SECOND / MILLISECOND));
}

json_t *jsonify_seconds(int64_t duration)
{
    int64_t milliseconds = MAX(duration, 0) / MILLISECOND;
    return json_real((double)milliseconds / 1000);
}
