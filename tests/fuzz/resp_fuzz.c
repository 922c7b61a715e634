/* Any bytes as a client's requests, and as a server's replies. */
#include "cachetail/net/resp.h"

#define MOST_WORDS 8
#define MOST_BYTES 512

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static RespStatus read_request(Bytes input, Bytes *words, RespRequest *request)
{
    *request = (RespRequest){.words = words, .most_words = MOST_WORDS, .most_bytes = MOST_BYTES};
    return resp_read_request(input, request);
}

/* Wherever the network cuts a request, its start is never taken for another. */
static void check_cuts(Bytes request)
{
    for (size_t length = 0; length < request.len; length++) {
        g_autofree uint8_t *start = g_memdup2(request.data, length);
        Bytes words[MOST_WORDS];
        RespRequest partial;
        g_assert(read_request(bytes_of(start, length), words, &partial) == RESP_PARTIAL);
    }
}

/* Whatever a word holds, it comes back as that one word; and an error is one line. */
static void check_writing(const RespRequest *request)
{
    g_autoptr(GString) out = g_string_new(NULL);
    for (size_t i = 0; i < request->count; i++) {
        resp_append_string(g_string_truncate(out, 0), request->words[i]);
        resp_append_error(out, request->words[i]);
        Bytes rest = bytes_of_string(out);
        RespItem item;
        g_assert(resp_read_item(&rest, &item) == RESP_WHOLE);
        g_assert(item.type == '$' && bytes_equal(item.text, request->words[i]));
        g_assert(resp_read_item(&rest, &item) == RESP_WHOLE && item.type == '-' && rest.len == 0);
    }
}

static void fuzz_requests(Bytes input)
{
    Bytes words[MOST_WORDS];
    RespRequest request;
    RespStatus status = RESP_WHOLE;
    while ((status = read_request(input, words, &request)) == RESP_WHOLE) {
        g_assert(request.size > 0 && request.size <= MIN(input.len, MOST_BYTES));
        check_cuts(bytes_of(input.data, request.size));
        check_writing(&request);
        input = bytes_of(input.data + request.size, input.len - request.size);
    }
    g_assert(status == RESP_BROKEN ? request.problem != NULL : input.len < MOST_BYTES);
}

static void fuzz_replies(Bytes input)
{
    RespItem item;
    for (Bytes before = input; resp_read_reply(&input, &item) == RESP_WHOLE; before = input) {
        g_assert(input.len < before.len && item.text.len < before.len - input.len);
        Bytes cut = bytes_of(before.data, before.len - input.len - 1);
        g_assert(resp_read_reply(&cut, &item) == RESP_PARTIAL);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_requests(bytes_of(data, size));
    fuzz_replies(bytes_of(data, size));
    return 0;
}
