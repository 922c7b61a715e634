#include "gather.h"

#include "encode.h"

/* Past this many bytes only one more value may grow, and the others are deferred. */
#define ROOM ((size_t)2 << 20)

/* Comes before each encoded row. Offsets are into `rows`. */
typedef struct {
    uint32_t length;
    uint32_t next;
} RowHeader;

/* One load's rows. */
typedef struct {
    uint32_t rows;
    uint32_t first;
    uint32_t last;
    size_t bytes;
} Chain;

struct Gather {
    Format format;
    Load *loads;
    size_t count;
    size_t unlimited; /* the one that may grow past ROOM, or SIZE_MAX */
    GString *rows;
    GString *arrays;
    Chain chains[LOAD_BATCH];
};

Gather *gather_new(void)
{
    Gather *gather = g_new0(Gather, 1);
    gather->rows = g_string_new(NULL);
    gather->arrays = g_string_new(NULL);
    return gather;
}

void gather_free(Gather *gather)
{
    g_string_free(gather->rows, TRUE);
    g_string_free(gather->arrays, TRUE);
    g_free(gather);
}

void gather_begin(Gather *gather, Format format, Load *loads, size_t count)
{
    gather->format = format;
    gather->loads = loads;
    gather->count = count;
    gather->unlimited = SIZE_MAX;
    g_string_truncate(gather->rows, 0);
    memset(gather->chains, 0, count * sizeof(Chain));
}

static const char *find_problem(const Gather *gather, const Chain *chain, const SqlRow *row,
                                size_t first)
{
    if (chain->rows > 0 && gather->format != FORMAT_JSON_ARRAY)
        return "it has more than one row; use format = \"json-array\", or a key that is unique";
    if (gather->format == FORMAT_TEXT && row->count - first != 1)
        return "format \"text\" holds one column, and the load gives more";
    size_t bytes = chain->bytes;
    for (size_t i = first; i < row->count; i++)
        bytes += row->cells[i].len;
    return bytes > LOAD_VALUE_LIMIT ? "its value is larger than the limit of 4 MB" : NULL;
}

static void link_row(Gather *gather, Chain *chain, size_t start)
{
    RowHeader header = {.length = gather->rows->len - start - sizeof header};
    memcpy(gather->rows->str + start, &header, sizeof header);
    uint32_t offset = start;
    if (chain->rows == 1)
        chain->first = offset;
    else
        memcpy(gather->rows->str + chain->last + offsetof(RowHeader, next), &offset, sizeof offset);
    chain->last = offset;
    chain->bytes += header.length;
}

void gather_add(Gather *gather, size_t index, const SqlRow *row, size_t first)
{
    Load *load = &gather->loads[index];
    Chain *chain = &gather->chains[index];
    if (load->state != LOAD_NO_ROW && load->state != LOAD_FOUND)
        return;
    size_t start = gather->rows->len;
    if (start > ROOM && gather->unlimited == SIZE_MAX)
        gather->unlimited = index;
    load->problem = find_problem(gather, chain, row, first);
    if (load->problem != NULL || (start > ROOM && index != gather->unlimited)) {
        load->state = load->problem != NULL ? LOAD_UNFIT : LOAD_DEFERRED;
        return;
    }
    chain->rows++;
    if (!encode_row(g_string_set_size(gather->rows, start + sizeof(RowHeader)), gather->format, row,
                    first))
        return;
    link_row(gather, chain, start);
    load->state = LOAD_FOUND;
}

static Bytes take_row(const Gather *gather, uint32_t *offset)
{
    RowHeader header;
    const char *at = gather->rows->str + *offset;
    memcpy(&header, at, sizeof header);
    *offset = header.next;
    return bytes_of(at + sizeof header, header.length);
}

static Bytes join_rows(Gather *gather, const Chain *chain)
{
    GString *out = gather->arrays;
    size_t start = out->len;
    for (uint32_t i = 0, offset = chain->first; i < chain->rows; i++)
        bytes_append(g_string_append_c(out, i == 0 ? '[' : ','), take_row(gather, &offset));
    g_string_append_c(out, ']');
    return bytes_of(out->str + start, out->len - start);
}

size_t gather_room(const Gather *gather)
{
    size_t taken = 0;
    for (size_t i = 0; i < gather->count; i++)
        taken += gather->loads[i].state != LOAD_DEFERRED;
    return MAX(taken * (ROOM - ROOM / 8) / (gather->rows->len + 1), 1);
}

void gather_end(Gather *gather)
{
    bool is_array = gather->format == FORMAT_JSON_ARRAY;
    /* The headers take more room than the punctuation will, so the arrays never move. */
    if (is_array)
        g_string_truncate(g_string_set_size(gather->arrays, gather->rows->len + 1), 0);
    for (size_t i = 0; i < gather->count; i++) {
        Load *load = &gather->loads[i];
        Chain *chain = &gather->chains[i];
        if (load->state == LOAD_FOUND)
            load->value = is_array ? join_rows(gather, chain) : take_row(gather, &chain->first);
    }
}
