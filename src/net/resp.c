#include "cachetail/net/resp.h"

#define MOST_DIGITS 18

static void skip(Bytes *input, size_t count)
{
    *input = bytes_of(input->data + count, input->len - count);
}

static RespStatus take_line_end(Bytes *input, size_t at)
{
    if (input->len < at + 2)
        return RESP_PARTIAL;
    if (input->data[at] != '\r' || input->data[at + 1] != '\n')
        return RESP_BROKEN;
    skip(input, at + 2);
    return RESP_WHOLE;
}

/* A line such as "$12", whose first byte the caller has seen. */
static inline RespStatus take_number(Bytes *input, int64_t *number)
{
    size_t first = input->len > 1 && input->data[1] == '-' ? 2 : 1, at = first;
    int64_t value = 0;
    for (; at < input->len && (unsigned)(input->data[at] - '0') < 10; at++) {
        if (at - first == MOST_DIGITS)
            return RESP_BROKEN;
        value = value * 10 + (input->data[at] - '0');
    }
    if (at == first && at < input->len)
        return RESP_BROKEN;
    *number = first == 2 ? -value : value;
    return take_line_end(input, at);
}

static RespStatus take_text(Bytes *input, size_t length, Bytes *text)
{
    *text = bytes_of(input->data, length);
    return take_line_end(input, length);
}

/* ---- Requests ---- */

static const char too_long[] = "the request is too long";
static const char too_many[] = "the request has too many arguments";

static RespStatus refuse(RespRequest *request, const char *problem)
{
    request->problem = problem;
    return RESP_BROKEN;
}

static RespStatus take_list(Bytes *input, RespRequest *request)
{
    int64_t count = 0, length = 0;
    RespStatus status = take_number(input, &count);
    if (status == RESP_WHOLE && count > (int64_t)request->most_words)
        return refuse(request, too_many);
    while (status == RESP_WHOLE && (int64_t)request->count < count) {
        if (input->len == 0)
            return RESP_PARTIAL;
        status = input->data[0] == '$' ? take_number(input, &length) : RESP_BROKEN;
        if (status != RESP_WHOLE || length < 0)
            return status == RESP_PARTIAL ? status : RESP_BROKEN;
        if (length > (int64_t)request->most_bytes)
            return refuse(request, too_long);
        status = take_text(input, length, &request->words[request->count++]);
    }
    return status;
}

static RespStatus take_words(Bytes *input, RespRequest *request)
{
    const uint8_t *end = memchr(input->data, '\n', input->len);
    if (end == NULL)
        return RESP_PARTIAL;
    for (const uint8_t *at = input->data; at < end; at++) {
        const uint8_t *start = at;
        for (; !g_ascii_isspace(*at); at++)
            if (*at == '"' || *at == '\'')
                return refuse(request, "quotes need a client that sends lists of strings");
        if (at > start && request->count == request->most_words)
            return refuse(request, too_many);
        if (at > start)
            request->words[request->count++] = bytes_of(start, at - start);
    }
    skip(input, end + 1 - input->data);
    return RESP_WHOLE;
}

RespStatus resp_read_request(Bytes input, RespRequest *request)
{
    if (input.len == 0)
        return RESP_PARTIAL;
    request->count = 0;
    request->problem = "expected a list of strings";
    Bytes rest = bytes_of(input.data, MIN(input.len, request->most_bytes));
    RespStatus status = (input.data[0] == '*' ? take_list : take_words)(&rest, request);
    request->size = rest.data - input.data;
    return status == RESP_PARTIAL && input.len >= request->most_bytes ? refuse(request, too_long)
                                                                      : status;
}

/* ---- Replies ---- */

static RespStatus take_item(Bytes *input, RespItem *item)
{
    *item = (RespItem){.type = (char)input->data[0]};
    if (item->type == '+' || item->type == '-' || item->type == '_') {
        skip(input, 1);
        const uint8_t *end = memchr(input->data, '\r', input->len);
        return end != NULL ? take_text(input, end - input->data, &item->text) : RESP_PARTIAL;
    }
    if (item->type == '=') /* a string that starts with its format, such as "txt:" */
        item->type = '$';
    if (item->type != '$' && (item->type == '\0' || strchr(":*%>", item->type) == NULL))
        return RESP_BROKEN;
    int64_t number = 0;
    RespStatus status = take_number(input, &number);
    if (status != RESP_WHOLE)
        return status;
    if (item->type != ':' && number > INT32_MAX)
        return RESP_BROKEN;
    if (item->type != ':' && number < 0)
        item->type = '_';
    else if (item->type == '$')
        return take_text(input, number, &item->text);
    else
        item->number = item->type == '%' ? 2 * number : number;
    return RESP_WHOLE;
}

RespStatus resp_read_item(Bytes *input, RespItem *item)
{
    Bytes rest = *input;
    RespStatus status = rest.len > 0 ? take_item(&rest, item) : RESP_PARTIAL;
    if (status == RESP_WHOLE)
        *input = rest;
    return status;
}

static int64_t count_inside(const RespItem *item)
{
    return item->type == ':' ? 0 : item->number;
}

RespStatus resp_read_reply(Bytes *input, RespItem *item)
{
    Bytes rest = *input;
    RespStatus status = resp_read_item(&rest, item);
    const uint8_t *body = rest.data;
    for (int64_t left = status == RESP_WHOLE ? count_inside(item) : 0; left > 0; left--) {
        RespItem inner;
        status = resp_read_item(&rest, &inner);
        if (status != RESP_WHOLE)
            return status;
        left += count_inside(&inner);
        item->text = bytes_of(body, rest.data - body);
    }
    if (status == RESP_WHOLE)
        *input = rest;
    return status;
}

bool resp_error_has_code(Bytes text, const char *code)
{
    size_t length = strlen(code);
    return text.len >= length && memcmp(text.data, code, length) == 0 &&
           (text.len == length || text.data[length] == ' ');
}

/* ---- Writing ---- */

/* Returns the room for `extra` bytes after the line. */
static inline char *append_header(GString *out, char type, uint64_t number, size_t extra)
{
    size_t digits = 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10)
        digits++;
    char *line = bytes_extend(out, digits + 3 + extra);
    line[0] = type;
    for (size_t i = digits; i > 0; i--, number /= 10)
        line[i] = (char)('0' + number % 10);
    line[digits + 1] = '\r';
    line[digits + 2] = '\n';
    return line + digits + 3;
}

void resp_append_number(GString *out, char type, uint64_t number)
{
    append_header(out, type, number, 0);
}

void resp_append_string(GString *out, Bytes text)
{
    char *room = append_header(out, '$', text.len, text.len + 2);
    if (text.len > 0)
        memcpy(room, text.data, text.len);
    room[text.len] = '\r';
    room[text.len + 1] = '\n';
}

void resp_append_error(GString *out, Bytes text)
{
    bytes_append_harmless(g_string_append_c(out, '-'), text);
    g_string_append(out, "\r\n");
}
