/* Converts text to UTF-8 as a server does. */
#include "charset_table.h"

#include "cursor.h"

#include <iconv.h>

#define NO_CONVERTER ((iconv_t)-1)

enum {
    ASCII_END = 0x80,
    UTF8_MAX_BYTES = 4,
};

unsigned charset_max_bytes(const Charset *charset)
{
    return charset->max_bytes;
}

static void close_converters(void *data)
{
    iconv_t *converters = data;
    for (size_t i = 0; i < CHARSET_COUNT; i++) {
        if (converters[i] && converters[i] != NO_CONVERTER)
            iconv_close(converters[i]);
    }
    g_free(data);
}

/* A converter is slow to open and cannot be shared, so each thread keeps those that it has used. */
static iconv_t thread_converter(const Charset *charset)
{
    static GPrivate key = G_PRIVATE_INIT(close_converters);
    iconv_t *converters = g_private_get(&key);
    if (!converters) {
        converters = g_new0(iconv_t, CHARSET_COUNT);
        g_private_set(&key, converters);
    }
    iconv_t *converter = &converters[charset - charset_table];
    if (!*converter)
        *converter = iconv_open("UTF-8", charset->iconv_name);
    return *converter;
}

static bool append_converted(GString *out, const Charset *charset, Bytes text)
{
    iconv_t converter = thread_converter(charset);
    size_t room = text.len * UTF8_MAX_BYTES;
    g_string_set_size(out, out->len + room);
    char *from = (char *)text.data;
    char *to = out->str + out->len - room;
    bool exact = converter != NO_CONVERTER && iconv(converter, &from, &text.len, &to, &room) == 0;
    g_string_truncate(out, out->len - room);
    return exact;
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

static bool append_character(GString *out, const Charset *charset, Cursor *in)
{
    Bytes bytes = {in->rest.data, character_length(charset->form, in->rest)};
    uint32_t code = cursor_be(in, bytes.len);
    if (in->failed)
        return false;
    const CharsetPatch *patch = find_patch(charset, code);
    if (patch) {
        g_string_append_unichar(out, patch->unicode + (code - patch->first));
        return patch->unicode != 0;
    }
    if (code >= ASCII_END)
        return append_converted(out, charset, bytes);
    g_string_append_c(out, (char)code);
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
    g_string_truncate(scratch, 0);
    for (Cursor in = cursor_of(text); in.rest.len > 0;) {
        bool exact = charset->form == FORM_WIDE
                         ? append_converted(scratch, charset, cursor_take(&in, in.rest.len))
                         : append_character(scratch, charset, &in);
        if (!exact)
            return false;
    }
    *utf8 = bytes_of_string(scratch);
    return true;
}
