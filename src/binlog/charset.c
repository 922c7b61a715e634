/* Converts text to UTF-8 as a server does. */
#include "cachetail/binlog/charset.h"

#include "cursor.h"

#include <iconv.h>

#define NO_CONVERTER ((iconv_t)-1)

enum {
    ASCII_END = 0x80,
    UTF8_MAX_BYTES = 4,
    KNOWN_CODES = 1 << 16,
};

/* How the first bytes of a character give its length. */
typedef enum {
    FORM_VERBATIM, /* needs no conversion */
    FORM_SINGLE,
    FORM_DOUBLE, /* two bytes unless it is ASCII */
    FORM_SHIFT_JIS,
    FORM_EUC_JP,
    FORM_GB18030,
    FORM_WIDE, /* UTF-16 and UTF-32, in which not even ASCII is itself */
} CharsetForm;

/* Characters from `first` to `last`, their bytes read as a number, that become `unicode` and those
 * after it. If that is 0, they are not certain. */
typedef struct {
    uint32_t first;
    uint32_t last;
    gunichar unicode;
} CharsetPatch;

struct Charset {
    const char *name;
    const char *iconv_name;
    CharsetForm form;
    unsigned max_bytes;
    const CharsetPatch *patches; /* NULL, or in order and ended by zeros */
};

/* Where the servers' character sets differ from the nearest that iconv has. The scenarios compare
 * every character with every server's conversion, and print any difference that needs a patch. */

static const CharsetPatch armscii8[] = {
    {0xa1, 0xa1, 0x2741}, {0xa2, 0xa2, 0xa7}, {0xad, 0xad, 0x55f},
    {0xfe, 0xfe, 0x2019}, {0xff, 0xff, 0x27}, {0, 0, 0},
};

static const CharsetPatch big5[] = {
    {0xa145, 0xa145, 0x2022}, {0xa14e, 0xa14e, 0xff64},
    {0xa15a, 0xa15a, 0},      {0xa1c2, 0xa1c2, 0x203e},
    {0xa1c3, 0xa1c3, 0},      {0xa1c5, 0xa1c5, 0},
    {0xa1e3, 0xa1e3, 0x223c}, {0xa1f2, 0xa1f2, 0x2641},
    {0xa1f3, 0xa1f3, 0x2609}, {0xa1fe, 0xa1fe, 0},
    {0xa240, 0xa240, 0},      {0xa241, 0xa241, 0xff0f},
    {0xa242, 0xa242, 0xff3c}, {0xa244, 0xa244, 0xa5},
    {0xa246, 0xa247, 0xa2},   {0xa2cc, 0xa2cc, 0},
    {0xa2ce, 0xa2ce, 0},      {0xa3e1, 0xa3e1, 0},
    {0xc6a1, 0xc6a1, 0x30fe}, {0xc6a2, 0xc6a3, 0x309d},
    {0xc6a4, 0xc6a4, 0x3005}, {0xc6a5, 0xc6f7, 0x3041},
    {0xc6f8, 0xc6fe, 0x30a1}, {0xc740, 0xc77e, 0x30a8},
    {0xc7a1, 0xc7b0, 0x30e7}, {0xc7b1, 0xc7b2, 0x414},
    {0xc7b3, 0xc7b3, 0x401},  {0xc7b4, 0xc7ba, 0x416},
    {0xc7bb, 0xc7cd, 0x423},  {0xc7ce, 0xc7ce, 0x451},
    {0xc7cf, 0xc7e8, 0x436},  {0xc7e9, 0xc7f2, 0x2460},
    {0xc7f3, 0xc7fc, 0x2474}, {0xc7fd, 0xc7fe, 0},
    {0xc840, 0xc87e, 0},      {0xc8a1, 0xc8fe, 0},
    {0xf9dd, 0xf9fe, 0},      {0, 0, 0},
};

static const CharsetPatch cp1256[] = {
    {0x8a, 0x8a, 0}, {0x8f, 0x8f, 0}, {0x98, 0x98, 0}, {0x9a, 0x9a, 0}, {0x9f, 0x9f, 0},
    {0xaa, 0xaa, 0}, {0xc0, 0xc0, 0}, {0xff, 0xff, 0}, {0, 0, 0},
};

static const CharsetPatch cp866[] = {
    {0xfc, 0xfc, 0x207f},
    {0xfd, 0xfd, 0xb2},
    {0, 0, 0},
};

static const CharsetPatch dec8[] = {
    {0xa0, 0xa0, 0xa0},
    {0, 0, 0},
};

/* Servers follow the edition of 2005. */
static const CharsetPatch gb18030[] = {
    {0xa6d9, 0xa6df, 0xe78d},
    {0xa6ec, 0xa6ed, 0xe794},
    {0xa6f3, 0xa6f3, 0xe796},
    {0xfe51, 0xfe53, 0xe816},
    {0xfe59, 0xfe59, 0xe81e},
    {0xfe61, 0xfe61, 0xe826},
    {0xfe66, 0xfe67, 0xe82b},
    {0xfe6c, 0xfe6d, 0xe831},
    {0xfe76, 0xfe76, 0xe83b},
    {0xfe7e, 0xfe7e, 0xe843},
    {0xfe90, 0xfe91, 0xe854},
    {0xfea0, 0xfea0, 0xe864},
    {0x82359037, 0x82359039, 0x9fb4},
    {0x82359130, 0x82359134, 0x9fb7},
    {0x84318236, 0x84318239, 0xfe10},
    {0x84318330, 0x84318335, 0xfe14},
    {0, 0, 0},
};

static const CharsetPatch geostd8[] = {
    {0x80, 0x80, 0x20ac}, {0x81, 0x81, 0},      {0x83, 0x83, 0}, {0x88, 0x88, 0},
    {0x8a, 0x8a, 0},      {0x8c, 0x90, 0},      {0x98, 0x9a, 0}, {0x9c, 0x9f, 0},
    {0xe6, 0xfc, 0},      {0xfd, 0xfd, 0x2116}, {0xfe, 0xff, 0}, {0, 0, 0},
};

static const CharsetPatch greek[] = {
    {0xa1, 0xa1, 0x2bd}, {0xa2, 0xa2, 0x2bc}, {0xa4, 0xa5, 0}, {0xaa, 0xaa, 0}, {0, 0, 0},
};

static const CharsetPatch hebrew[] = {
    {0xaf, 0xaf, 0x203e},
    {0, 0, 0},
};

static const CharsetPatch keybcs2[] = {
    {0x80, 0x80, 0x10c}, {0x83, 0x83, 0x10f}, {0x85, 0x85, 0x10e}, {0x86, 0x86, 0x164},
    {0x87, 0x87, 0x10d}, {0x88, 0x88, 0x11b}, {0x89, 0x89, 0x11a}, {0x8a, 0x8a, 0x139},
    {0x8b, 0x8b, 0xcd},  {0x8c, 0x8c, 0x13e}, {0x8d, 0x8d, 0x13a}, {0x8f, 0x8f, 0xc1},
    {0x91, 0x91, 0x17e}, {0x92, 0x92, 0x17d}, {0x95, 0x95, 0xd3},  {0x96, 0x96, 0x16f},
    {0x97, 0x97, 0xda},  {0x98, 0x98, 0xfd},  {0x9b, 0x9b, 0x160}, {0x9c, 0x9c, 0x13d},
    {0x9d, 0x9d, 0xdd},  {0x9e, 0x9e, 0x158}, {0x9f, 0x9f, 0x165}, {0xa4, 0xa4, 0x148},
    {0xa5, 0xa5, 0x147}, {0xa6, 0xa6, 0x16e}, {0xa7, 0xa7, 0xd4},  {0xa8, 0xa8, 0x161},
    {0xa9, 0xa9, 0x159}, {0xaa, 0xaa, 0x155}, {0xab, 0xab, 0x154}, {0, 0, 0},
};

static const CharsetPatch koi8u[] = {
    {0x95, 0x95, 0x2022},
    {0, 0, 0},
};

static const CharsetPatch latin1[] = {
    {0x81, 0x81, 0x81}, {0x8d, 0x8d, 0x8d}, {0x8f, 0x90, 0x8f}, {0x9d, 0x9d, 0x9d}, {0, 0, 0},
};

static const CharsetPatch macroman[] = {
    {0xc6, 0xc6, 0x2206},
    {0xf0, 0xf0, 0xf8ff},
    {0, 0, 0},
};

static const CharsetPatch sjis[] = {
    {0x815f, 0x815f, 0x5c},
    {0, 0, 0},
};

static const CharsetPatch swe7[] = {
    {0x40, 0x40, 0xc9}, {0x5b, 0x5b, 0xc4}, {0x5c, 0x5c, 0xd6}, {0x5d, 0x5d, 0xc5},
    {0x5e, 0x5e, 0xdc}, {0x60, 0x60, 0xe9}, {0x7b, 0x7b, 0xe4}, {0x7c, 0x7c, 0xf6},
    {0x7d, 0x7d, 0xe5}, {0x7e, 0x7e, 0xfc}, {0x7f, 0x7f, 0},    {0, 0, 0},
};

static const CharsetPatch tis620[] = {
    {0x80, 0x9f, 0x80},
    {0, 0, 0},
};

static const CharsetPatch ujis[] = {
    {0xa1c0, 0xa1c0, 0x5c},
    {0xf5a1, 0xf5fe, 0xe000},
    {0xf6a1, 0xf6fe, 0xe05e},
    {0xf7a1, 0xf7fe, 0xe0bc},
    {0xf8a1, 0xf8fe, 0xe11a},
    {0xf9a1, 0xf9fe, 0xe178},
    {0xfaa1, 0xfafe, 0xe1d6},
    {0xfba1, 0xfbfe, 0xe234},
    {0xfca1, 0xfcfe, 0xe292},
    {0xfda1, 0xfdfe, 0xe2f0},
    {0xfea1, 0xfefe, 0xe34e},
    {0x8fa2b7, 0x8fa2b7, 0x7e},
    {0x8ff5a1, 0x8ff5fe, 0xe3ac},
    {0x8ff6a1, 0x8ff6fe, 0xe40a},
    {0x8ff7a1, 0x8ff7fe, 0xe468},
    {0x8ff8a1, 0x8ff8fe, 0xe4c6},
    {0x8ff9a1, 0x8ff9fe, 0xe524},
    {0x8ffaa1, 0x8ffafe, 0xe582},
    {0x8ffba1, 0x8ffbfe, 0xe5e0},
    {0x8ffca1, 0x8ffcfe, 0xe63e},
    {0x8ffda1, 0x8ffdfe, 0xe69c},
    {0x8ffea1, 0x8ffefe, 0xe6fa},
    {0, 0, 0},
};

static const Charset charsets[] = {
    {"utf8mb4", NULL, FORM_VERBATIM, 4, NULL},
    {"utf8mb3", NULL, FORM_VERBATIM, 3, NULL},
    {"utf8", NULL, FORM_VERBATIM, 3, NULL},
    {"binary", NULL, FORM_VERBATIM, 1, NULL},
    {"latin1", "CP1252", FORM_SINGLE, 1, latin1},
    {"armscii8", "ARMSCII-8", FORM_SINGLE, 1, armscii8},
    {"ascii", "ASCII", FORM_SINGLE, 1, NULL},
    {"big5", "BIG5", FORM_DOUBLE, 2, big5},
    {"cp1250", "CP1250", FORM_SINGLE, 1, NULL},
    {"cp1251", "CP1251", FORM_SINGLE, 1, NULL},
    {"cp1256", "CP1256", FORM_SINGLE, 1, cp1256},
    {"cp1257", "CP1257", FORM_SINGLE, 1, NULL},
    {"cp850", "CP850", FORM_SINGLE, 1, NULL},
    {"cp852", "CP852", FORM_SINGLE, 1, NULL},
    {"cp866", "CP866", FORM_SINGLE, 1, cp866},
    {"cp932", "CP932", FORM_SHIFT_JIS, 2, NULL},
    {"dec8", "DEC-MCS", FORM_SINGLE, 1, dec8},
    {"eucjpms", "EUC-JP-MS", FORM_EUC_JP, 3, NULL},
    {"euckr", "CP949", FORM_DOUBLE, 2, NULL},
    {"gb18030", "GB18030", FORM_GB18030, 4, gb18030},
    {"gb2312", "EUC-CN", FORM_DOUBLE, 2, NULL},
    {"gbk", "GBK", FORM_DOUBLE, 2, NULL},
    {"geostd8", "GEORGIAN-PS", FORM_SINGLE, 1, geostd8},
    {"greek", "ISO-8859-7", FORM_SINGLE, 1, greek},
    {"hebrew", "ISO-8859-8", FORM_SINGLE, 1, hebrew},
    {"hp8", "HP-ROMAN8", FORM_SINGLE, 1, NULL},
    {"keybcs2", "CP437", FORM_SINGLE, 1, keybcs2},
    {"koi8r", "KOI8-R", FORM_SINGLE, 1, NULL},
    {"koi8u", "KOI8-U", FORM_SINGLE, 1, koi8u},
    {"latin2", "ISO-8859-2", FORM_SINGLE, 1, NULL},
    {"latin5", "ISO-8859-9", FORM_SINGLE, 1, NULL},
    {"latin7", "ISO-8859-13", FORM_SINGLE, 1, NULL},
    {"macce", "MAC-CENTRALEUROPE", FORM_SINGLE, 1, NULL},
    {"macroman", "MACINTOSH", FORM_SINGLE, 1, macroman},
    {"sjis", "SJIS", FORM_SHIFT_JIS, 2, sjis},
    {"swe7", "ASCII", FORM_SINGLE, 1, swe7},
    {"tis620", "TIS-620", FORM_SINGLE, 1, tis620},
    {"ucs2", "UCS-2BE", FORM_WIDE, 2, NULL},
    {"ujis", "EUC-JP", FORM_EUC_JP, 3, ujis},
    {"utf16", "UTF-16BE", FORM_WIDE, 4, NULL},
    {"utf16le", "UTF-16LE", FORM_WIDE, 4, NULL},
    {"utf32", "UTF-32BE", FORM_WIDE, 4, NULL},
};

const Charset *charset_find(const char *name)
{
    for (size_t i = 0; name && i < G_N_ELEMENTS(charsets); i++) {
        if (g_str_equal(name, charsets[i].name))
            return &charsets[i];
    }
    return NULL;
}

unsigned charset_max_bytes(const Charset *charset)
{
    return charset->max_bytes;
}

/* An iconv_t is slow to open and cannot be shared, so each thread keeps those that it has used. */
typedef struct {
    iconv_t iconv;
    /* For each character of up to two bytes, the UTF-8 that it became before, or zeros. A call of
     * iconv() costs ten times as much. Only the pages that are written take memory. */
    char known[KNOWN_CODES][UTF8_MAX_BYTES];
} Converter;

static void close_converters(void *data)
{
    Converter **converters = data;
    for (size_t i = 0; i < G_N_ELEMENTS(charsets); i++) {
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
        converters = g_new0(Converter *, G_N_ELEMENTS(charsets));
        g_private_set(&key, converters);
    }
    Converter **converter = &converters[charset - charsets];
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
