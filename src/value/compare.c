#include "cachetail/value/compare.h"

#include "exact_json.h"

/* Past this, rows in another order count as different, since pairing them up is quadratic. */
#define MOST_UNORDERED_ROWS 1000

static bool differ(Difference *difference, const char *reason, Bytes field)
{
    difference->reason = reason;
    bytes_append(g_string_truncate(difference->field, 0), field);
    return false;
}

/* Drivers hand applications a DECIMAL or JSON column as text, and a TINYINT as a boolean. */
static bool same_column(const json_t *loaded, const json_t *cached)
{
    if (json_equal(loaded, cached))
        return true;
    if (json_is_boolean(cached)) {
        json_auto_t *number = exact_json_read(bytes_of_text(json_is_true(cached) ? "1" : "0"));
        return json_equal(loaded, number);
    }
    if (json_is_string(cached) == json_is_string(loaded) || json_is_null(loaded) ||
        json_is_null(cached))
        return false;
    const json_t *text = json_is_string(cached) ? cached : loaded;
    json_auto_t *inner =
        exact_json_read(bytes_of(json_string_value(text), json_string_length(text)));
    return json_equal(inner, text == cached ? loaded : cached);
}

static bool same_row(json_t *loaded, const json_t *cached, Difference *difference)
{
    if (!json_is_object(cached))
        return differ(difference, "has no JSON object where a row should be", (Bytes){0});
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach (loaded, name, value) {
        const json_t *found = json_object_get(cached, name);
        if (found == NULL || !same_column(value, found))
            return differ(difference, found == NULL ? "lacks" : "differs in", bytes_of_text(name));
    }
    return true;
}

/* Only a `load` that asks for an order has one that the application must share. */
static bool same_rows(const Content *content, const json_t *loaded, json_t *cached,
                      Difference *difference)
{
    if (!json_is_array(cached))
        return differ(difference, "is not a JSON array", (Bytes){0});
    size_t count = json_array_size(loaded);
    if (count != json_array_size(cached))
        return differ(difference,
                      count > json_array_size(cached) ? "has too few rows" : "has too many rows",
                      (Bytes){0});
    bool is_ordered = count > MOST_UNORDERED_ROWS ||
                      (content->load != NULL && user_statement_is_ordered(content->load));
    for (size_t i = 0; i < count; i++) {
        json_t *row = json_array_get(loaded, i);
        size_t match = i, end = is_ordered ? i + 1 : count;
        while (match < end && !same_row(row, json_array_get(cached, match), difference))
            match++;
        if (match == end)
            return same_row(row, json_array_get(cached, i), difference);
        json_array_set(cached, match, json_array_get(cached, i));
    }
    return true;
}

static Bytes bytes_of_reply(const redisReply *reply)
{
    return bytes_of(reply->str, reply->len);
}

static bool same_hash(Bytes loaded, const redisReply *cached, Difference *difference)
{
    for (Bytes name, text; load_next_field(&loaded, &name, &text);) {
        const redisReply *found = NULL;
        for (size_t i = 0; found == NULL && i + 1 < cached->elements; i += 2)
            if (bytes_equal(bytes_of_reply(cached->element[i]), name))
                found = cached->element[i + 1];
        if (found == NULL && text.data != NULL)
            return differ(difference, "lacks", name);
        if (found != NULL && (text.data == NULL || !bytes_equal(bytes_of_reply(found), text)))
            return differ(difference, "differs in", name);
    }
    return true;
}

/* How applications cache "not found". */
static bool says_nothing(Bytes text)
{
    json_auto_t *value = exact_json_read(text);
    bool is_container = json_is_array(value) || json_is_object(value);
    return text.len == 0 || json_is_null(value) ||
           (is_container && json_array_size(value) + json_object_size(value) == 0);
}

bool compare_value(const Content *content, const Load *load, const redisReply *cached,
                   Difference *difference)
{
    Format format = content->format;
    bool is_json = format == FORMAT_JSON || format == FORMAT_JSON_ARRAY;
    if (cached->type == REDIS_REPLY_ERROR)
        return differ(difference, format == FORMAT_HASH ? "is not a hash" : "is not a string",
                      (Bytes){0});
    Bytes text = bytes_of_reply(cached);
    if (load->state == LOAD_NO_ROW)
        return (is_json && says_nothing(text)) || differ(difference, "has no row", (Bytes){0});
    if (format == FORMAT_HASH)
        return same_hash(load->value, cached, difference);
    if (bytes_equal(load->value, text))
        return true;
    if (!is_json && content->fields != NULL)
        return differ(difference, "differs in", bytes_of_text(content->fields[0]));
    if (!is_json)
        return differ(difference, "differs", (Bytes){0});
    json_auto_t *loaded = exact_json_read(load->value), *value = exact_json_read(text);
    if (loaded == NULL || value == NULL)
        return differ(difference, value == NULL ? "is not JSON" : "differs", (Bytes){0});
    return format == FORMAT_JSON ? same_row(loaded, value, difference)
                                 : same_rows(content, loaded, value, difference);
}
