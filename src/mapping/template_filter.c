#include "segment.h"

#include "cachetail/base/error.h"
#include "cachetail/base/suggest.h"

static const char *const names[] = {
    [FILTER_LOWER] = "lower",   [FILTER_UPPER] = "upper",     [FILTER_HEX] = "hex",
    [FILTER_UUID] = "uuid",     [FILTER_MD5] = "md5",         [FILTER_SHA1] = "sha1",
    [FILTER_DATE] = "date",     [FILTER_DEFAULT] = "default", [FILTER_REPLACE] = "replace",
    [FILTER_SHA256] = "sha256", [FILTER_BOOL] = "bool",
};

static const struct {
    FilterKind kind;
    GChecksumType type;
} digests[] = {
    {FILTER_MD5, G_CHECKSUM_MD5},
    {FILTER_SHA1, G_CHECKSUM_SHA1},
    {FILTER_SHA256, G_CHECKSUM_SHA256},
};

#define DIGESTS G_N_ELEMENTS(digests)

const char *filter_name(FilterKind kind)
{
    return names[kind];
}

/* DIGESTS if it is none. */
static size_t find_digest(FilterKind kind)
{
    size_t i = 0;
    while (i < DIGESTS && digests[i].kind != kind)
        i++;
    return i;
}

size_t filter_digest_length(FilterKind kind)
{
    size_t i = find_digest(kind);
    return i < DIGESTS ? 2 * (size_t)g_checksum_type_get_length(digests[i].type) : 0;
}

/* NULL unless a colon comes next. */
static const char *read_argument(const char **at, const char *ends)
{
    if (**at != ':')
        return NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    for (++*at; !strchr(ends, **at); ++*at) {
        if (**at == '\\' && (*at)[1] && strchr(":|}\\", (*at)[1]))
            ++*at;
        g_string_append_c(text, **at);
    }
    return g_intern_string(text->str);
}

bool filter_parse(Filter *filter, const char **at, GError **error)
{
    size_t len = strcspn(*at, ":|}");
    g_autofree char *name = g_strstrip(g_strndup(*at, len));
    *at += len;
    size_t kind = 0;
    while (kind < G_N_ELEMENTS(names) && g_ascii_strcasecmp(name, names[kind]) != 0)
        kind++;
    if (kind == G_N_ELEMENTS(names)) {
        g_autofree char *remedy = suggest_remedy(name, names, G_N_ELEMENTS(names));
        return error_config(error, "there is no filter \"%s\"; %s", name, remedy);
    }
    filter->kind = (FilterKind)kind;
    if (kind == FILTER_REPLACE || kind == FILTER_BOOL)
        filter->from = read_argument(at, ":|}");
    filter->to = read_argument(at, "|}");
    if (kind == FILTER_BOOL)
        return filter->to || error_config(error, "\"bool\" needs two texts; write bool:TRUE:FALSE, "
                                                 "such as bool:True:False, or bool:1: for PHP");
    if (kind == FILTER_REPLACE)
        return (filter->from && *filter->from && filter->to) ||
               error_config(error, "\"replace\" needs two texts; write replace:FROM:TO, with \\: "
                                   "for a colon in FROM");
    if (kind == FILTER_DEFAULT)
        return filter->to || error_config(error, "\"default\" needs a text; write default:TEXT");
    return !filter->to ||
           error_config(error, "\"%s\" takes no argument; remove \":%s\"", name, filter->to);
}

/* Each thread keeps its own, so that nothing is allocated for a row. */
typedef struct {
    GString *texts[2];
    GChecksum *checksums[DIGESTS];
} Scratch;

static void scratch_free(void *data)
{
    Scratch *scratch = data;
    g_string_free(scratch->texts[0], TRUE);
    g_string_free(scratch->texts[1], TRUE);
    for (size_t i = 0; i < DIGESTS; i++)
        g_checksum_free(scratch->checksums[i]);
    g_free(scratch);
}

static Scratch *thread_scratch(void)
{
    static GPrivate own = G_PRIVATE_INIT(scratch_free);
    Scratch *scratch = g_private_get(&own);
    if (!scratch) {
        scratch = g_new(Scratch, 1);
        *scratch = (Scratch){.texts = {g_string_new(NULL), g_string_new(NULL)}};
        for (size_t i = 0; i < DIGESTS; i++)
            scratch->checksums[i] = g_checksum_new(digests[i].type);
        g_private_set(&own, scratch);
    }
    return scratch;
}

bool picture_fits(Bytes picture, const uint8_t *text)
{
    for (size_t i = 0; i < picture.len; i++) {
        bool fits = text[i] == picture.data[i];
        if (picture.data[i] == '9')
            fits = g_ascii_isdigit(text[i]);
        else if (picture.data[i] == 'x')
            fits = g_ascii_isxdigit(text[i]) && !g_ascii_isupper(text[i]);
        else if (picture.data[i] == 'X')
            fits = g_ascii_isxdigit(text[i]) && !g_ascii_islower(text[i]);
        if (!fits)
            return false;
    }
    return true;
}

/* One character for one, as MySQL's LOWER() and UPPER() do. Bytes that are not UTF-8 stay. */
static void append_in_case(GString *out, Bytes text, bool upper)
{
    for (size_t i = 0; i < text.len;) {
        const char *at = (const char *)text.data + i;
        gunichar c = *at & 0x80 ? g_utf8_get_char_validated(at, (gssize)(text.len - i)) : 0;
        if (c == 0 || !g_unichar_validate(c)) {
            g_string_append_c(out, upper ? g_ascii_toupper(*at) : g_ascii_tolower(*at));
            i++;
        } else {
            g_string_append_unichar(out, upper ? g_unichar_toupper(c) : g_unichar_tolower(c));
            i += (size_t)(g_utf8_next_char(at) - at);
        }
    }
}

static void append_hex(GString *out, Bytes text)
{
    for (size_t i = 0; i < text.len; i++) {
        g_string_append_c(out, HEX_DIGITS[text.data[i] >> 4]);
        g_string_append_c(out, HEX_DIGITS[text.data[i] & 15]);
    }
}

static void append_digest(GString *out, Bytes text, GChecksum *checksum)
{
    uint8_t digest[32];
    gsize len = sizeof digest;
    g_checksum_reset(checksum);
    g_checksum_update(checksum, text.data, (gssize)text.len);
    g_checksum_get_digest(checksum, digest, &len);
    append_hex(out, bytes_of(digest, len));
}

/* From 16 bytes, or from hex digits with or without the dashes. `out` starts empty. */
static bool spell_uuid(GString *out, Bytes text)
{
    Bytes picture = bytes_of_text(UUID_PICTURE);
    if (text.len == 16)
        append_hex(out, text);
    else
        append_in_case(out, text, false);
    if (out->len == 32)
        for (gssize dash = 8; dash <= 23; dash += 5)
            g_string_insert_c(out, dash, '-');
    return out->len == picture.len && picture_fits(picture, (const uint8_t *)out->str);
}

static void append_replaced(GString *out, Bytes text, Bytes from, Bytes to)
{
    while (text.len > 0 && out->len <= MAX_KEY_BYTES) {
        const uint8_t *found = memmem(text.data, text.len, from.data, from.len);
        size_t kept = found ? (size_t)(found - text.data) : text.len;
        bytes_append(out, bytes_of(text.data, kept));
        if (!found)
            return;
        bytes_append(out, to);
        text = bytes_of(found + from.len, text.len - kept - from.len);
    }
}

/* From an integer's digits, or from the byte of a BIT(1). */
static bool spell_truth(GString *out, Bytes text, const Filter *filter)
{
    bool is_bit = text.len == 1 && text.data[0] <= 1;
    bool is_true = is_bit && text.data[0] == 1;
    for (size_t i = text.len > 1 && text.data[0] == '-'; !is_bit && i < text.len; i++) {
        if (!g_ascii_isdigit(text.data[i]))
            return false;
        is_true |= text.data[i] != '0';
    }
    g_string_append(out, is_true ? filter->from : filter->to);
    return text.len > 0;
}

static bool apply(const Filter *filter, Bytes text, Scratch *scratch, GString *out)
{
    if (text.len > MAX_KEY_BYTES && find_digest(filter->kind) == DIGESTS)
        return false;
    switch (filter->kind) {
    case FILTER_LOWER:
    case FILTER_UPPER:
        append_in_case(out, text, filter->kind == FILTER_UPPER);
        break;
    case FILTER_HEX:
        append_hex(out, text);
        break;
    case FILTER_UUID:
        return spell_uuid(out, text);
    case FILTER_MD5:
    case FILTER_SHA1:
    case FILTER_SHA256:
        append_digest(out, text, scratch->checksums[find_digest(filter->kind)]);
        break;
    case FILTER_BOOL:
        return spell_truth(out, text, filter);
    case FILTER_DATE: {
        Bytes picture = bytes_of_text(DATE_PICTURE);
        if (text.len < picture.len || !picture_fits(picture, text.data))
            return false;
        bytes_append(out, bytes_of(text.data, picture.len));
        break;
    }
    case FILTER_REPLACE:
        append_replaced(out, text, bytes_of_text(filter->from), bytes_of_text(filter->to));
        break;
    case FILTER_DEFAULT:
        g_assert_not_reached();
    }
    return out->len <= MAX_KEY_BYTES;
}

bool filters_apply(const Filter *filters, size_t count, Bytes *text)
{
    size_t turn = 0;
    for (size_t i = 0; i < count; i++) {
        if (filters[i].kind == FILTER_DEFAULT)
            continue;
        Scratch *scratch = thread_scratch();
        GString *out = g_string_truncate(scratch->texts[turn++ % 2], 0);
        if (!apply(&filters[i], *text, scratch, out))
            return false;
        *text = bytes_of_string(out);
    }
    return true;
}
