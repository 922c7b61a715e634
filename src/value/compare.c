#include "cachetail/value/compare.h"

#include "raw_json.h"

/* Past this, rows in another order count as different, since pairing them up is quadratic. */
#define MOST_UNORDERED_ROWS 1000

static bool differ(Difference *difference, const char *reason, Bytes field)
{
    difference->reason = reason;
    bytes_append(g_string_truncate(difference->field, 0), field);
    return false;
}

/* Drivers hand applications a DECIMAL or JSON column as text, and a TINYINT as a boolean. */
static bool same_column(Bytes loaded, Bytes cached)
{
    if (cached.data[0] == 't' || cached.data[0] == 'f')
        return bytes_equal(loaded, cached) ||
               raw_json_same(loaded, bytes_of_text(cached.data[0] == 't' ? "1" : "0"));
    bool is_quoted = cached.data[0] == '"';
    if (is_quoted == (loaded.data[0] == '"') || loaded.data[0] == 'n' || cached.data[0] == 'n')
        return raw_json_same(loaded, cached);
    g_autoptr(GString) text = raw_json_unquote(is_quoted ? cached : loaded);
    Bytes inner = raw_json_whole(bytes_of_string(text));
    return inner.data != NULL && raw_json_same(inner, is_quoted ? loaded : cached);
}

static bool same_row(Bytes loaded, Bytes cached, Difference *difference)
{
    if (bytes_equal(loaded, cached))
        return true;
    if (cached.data[0] != '{')
        return differ(difference, "has no JSON object where a row should be", (Bytes){0});
    g_autoptr(GHashTable) members = raw_json_members(cached);
    for (Bytes quoted, value; raw_json_next(&loaded, &quoted) && raw_json_next(&loaded, &value);) {
        g_autoptr(GString) name = raw_json_unquote(quoted);
        const Bytes *found = g_hash_table_lookup(members, name);
        if (found == NULL || !same_column(value, *found))
            return differ(difference, found == NULL ? "lacks" : "differs in",
                          bytes_of_string(name));
    }
    return true;
}

static GArray *list_rows(Bytes array)
{
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(Bytes));
    for (Bytes row; raw_json_next(&array, &row);)
        g_array_append_val(rows, row);
    return rows;
}

/* Only a `load` that asks for an order has one that the application must share. */
static bool same_rows(const Content *content, Bytes loaded, Bytes cached, Difference *difference)
{
    if (cached.data[0] != '[')
        return differ(difference, "is not a JSON array", (Bytes){0});
    g_autoptr(GArray) left = list_rows(loaded), right = list_rows(cached);
    if (left->len != right->len)
        return differ(difference, left->len > right->len ? "has too few rows" : "has too many rows",
                      (Bytes){0});
    bool is_ordered = left->len > MOST_UNORDERED_ROWS ||
                      (content->load != NULL && user_statement_is_ordered(content->load));
    Bytes *rows = (Bytes *)right->data;
    for (size_t i = 0; i < left->len; i++) {
        Bytes row = g_array_index(left, Bytes, i);
        size_t match = i, end = is_ordered ? i + 1 : left->len;
        while (match < end && !same_row(row, rows[match], difference))
            match++;
        if (match == end)
            return same_row(row, rows[i], difference);
        rows[match] = rows[i];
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
    Bytes value = raw_json_whole(text), item;
    return text.len == 0 || (value.data != NULL && strchr("n[{", value.data[0]) != NULL &&
                             !raw_json_next(&value, &item));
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
    Bytes value = raw_json_whole(text);
    if (value.data == NULL)
        return differ(difference, "is not JSON", (Bytes){0});
    return format == FORMAT_JSON ? same_row(load->value, value, difference)
                                 : same_rows(content, load->value, value, difference);
}
