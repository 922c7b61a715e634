/* Converts text to UTF-8 as a server does. */
#include "charset_table.h"

#include "cursor.h"

#include <iconv.h>

#define NO_CONVERTER ((iconv_t)-1)

enum {
    ASCII_END = 0x80,
    UTF8_MAX_BYTES = 4,
    KNOWN_CODES = 1 << 16,
};

unsigned charset_max_bytes(const Charset *charset)
{
    return charset->max_bytes;
}

/* It is slow to open and cannot be shared, so each thread keeps those that it has used. */
typedef struct {
    iconv_t iconv;
    /* For each character of up to two bytes, the UTF-8 that it became before, or zeros. A call of
     * iconv() costs ten times as much. Only the pages that are written take memory. */
    char known[KNOWN_CODES][UTF8_MAX_BYTES];
} Converter;

static void close_converters(void *data)
{
    Converter **converters = data;
    for (size_t i = 0; i < CHARSET_COUNT; i++) {
        if (converters[i] && converters[i]->iconv != NO_CONVERTER)
            iconv_close(converters[i]->iconv);
        g_free(converters[i]);
    }
    g_free(data);
}

static Converter *thread_converter(const Charset *charset)
{
    static GPrivate key = G_PRIVATE_INIT(close_converters);
    Converter **converters = g_private_get(&key);
    if (!converters) {
        converters = g_new0(Converter *, CHARSET_COUNT);
        g_private_set(&key, converters);
    }
    Converter **converter = &converters[charset - charset_table];
    if (!*converter) {
        *converter = g_new0(Converter, 1);
        (*converter)->iconv = NO_CONVERTER;
    }
    /* It is tried each time, since a lack of file descriptors passes. */
    if ((*converter)->iconv == NO_CONVERTER)
        (*converter)->iconv = iconv_open("UTF-8", charset->iconv_name);
    return *converter;
}

/* *to has room for UTF8_MAX_BYTES for each byte of the text, and moves past what is written. */
static bool convert(const Converter *converter, Bytes text, char **to)
{
    size_t room = text.len * UTF8_MAX_BYTES;
    char *from = (char *)text.data;
    return converter->iconv != NO_CONVERTER &&
           iconv(converter->iconv, &from, &text.len, to, &room) == 0;
}

static size_t character_length(CharsetForm form, Bytes text)
{
    uint8_t first = text.data[0];
    if (first < ASCII_END || form == FORM_SINGLE)
        return 1;
    if (form == FORM_SHIFT_JIS && first >= 0xa1 && first <= 0xdf)
        return 1;
    if (form == FORM_EUC_JP && first == 0x8f)
        return 3;
    if (form == FORM_GB18030 && text.len > 1 && g_ascii_isdigit(text.data[1]))
        return 4;
    return 2;
}

static const CharsetPatch *find_patch(const Charset *charset, uint32_t code)
{
    for (const CharsetPatch *patch = charset->patches; patch && patch->first; patch++) {
        if (code <= patch->last)
            return code >= patch->first ? patch : NULL;
    }
    return NULL;
}

static bool convert_character(const Converter *converter, const Charset *charset, Bytes bytes,
                              uint32_t code, char **to)
{
    const CharsetPatch *patch = find_patch(charset, code);
    if (!patch && code >= ASCII_END)
        return convert(converter, bytes, to);
    *to += g_unichar_to_utf8(patch ? patch->unicode + (code - patch->first) : code, *to);
    return !patch || patch->unicode != 0;
}

static bool convert_characters(Converter *converter, const Charset *charset, Bytes text, char **to)
{
    for (ByteCursor in = cursor_of(text); in.rest.len > 0;) {
        Bytes bytes = {in.rest.data, character_length(charset->form, in.rest)};
        uint32_t code = cursor_be(&in, bytes.len);
        if (in.failed)
            return false;
        char *known = code < KNOWN_CODES ? converter->known[code] : NULL, *start = *to;
        if (known && known[0] != '\0') {
            memcpy(start, known, UTF8_MAX_BYTES);
            *to = g_utf8_next_char(start);
        } else if (!convert_character(converter, charset, bytes, code, to)) {
            return false;
        } else if (known && *to > start && g_utf8_next_char(start) == *to) {
            memcpy(known, start, (size_t)(*to - start));
        }
    }
    return true;
}

static bool is_already_utf8(const Charset *charset, Bytes text)
{
    if (charset->form == FORM_VERBATIM)
        return true;
    if (charset->form == FORM_WIDE || (charset->patches && charset->patches->first < ASCII_END))
        return false;
    uint8_t bits = 0;
    for (size_t i = 0; i < text.len; i++)
        bits |= text.data[i];
    return bits < ASCII_END;
}

bool charset_to_utf8(const Charset *charset, Bytes text, GString *scratch, Bytes *utf8)
{
    if (!charset)
        return false;
    if (text.len == 0 || is_already_utf8(charset, text)) {
        *utf8 = text;
        return true;
    }
    Converter *converter = thread_converter(charset);
    char *to = g_string_set_size(scratch, text.len * UTF8_MAX_BYTES)->str;
    bool exact = charset->form == FORM_WIDE ? convert(converter, text, &to)
                                            : convert_characters(converter, charset, text, &to);
    g_string_truncate(scratch, (size_t)(to - scratch->str));
    if (exact)
        *utf8 = bytes_of_string(scratch);
    return exact;
}
