#include "charset_table.h"

const Charset charset_table[] = {
    {"utf8mb4", NULL, FORM_VERBATIM, 4, NULL},
    {"utf8mb3", NULL, FORM_VERBATIM, 3, NULL},
    {"utf8", NULL, FORM_VERBATIM, 3, NULL},
    {"binary", NULL, FORM_VERBATIM, 1, NULL},
    {"latin1", "CP1252", FORM_SINGLE, 1, NULL},
    {"armscii8", "ARMSCII-8", FORM_SINGLE, 1, NULL},
    {"ascii", "ASCII", FORM_SINGLE, 1, NULL},
    {"big5", "BIG5", FORM_DOUBLE, 2, NULL},
    {"cp1250", "CP1250", FORM_SINGLE, 1, NULL},
    {"cp1251", "CP1251", FORM_SINGLE, 1, NULL},
    {"cp1256", "CP1256", FORM_SINGLE, 1, NULL},
    {"cp1257", "CP1257", FORM_SINGLE, 1, NULL},
    {"cp850", "CP850", FORM_SINGLE, 1, NULL},
    {"cp852", "CP852", FORM_SINGLE, 1, NULL},
    {"cp866", "CP866", FORM_SINGLE, 1, NULL},
    {"cp932", "CP932", FORM_SHIFT_JIS, 2, NULL},
    {"dec8", "DEC-MCS", FORM_SINGLE, 1, NULL},
    {"eucjpms", "EUC-JP-MS", FORM_EUC_JP, 3, NULL},
    {"euckr", "CP949", FORM_DOUBLE, 2, NULL},
    {"gb18030", "GB18030", FORM_GB18030, 4, NULL},
    {"gb2312", "EUC-CN", FORM_DOUBLE, 2, NULL},
    {"gbk", "GBK", FORM_DOUBLE, 2, NULL},
    {"geostd8", "GEORGIAN-PS", FORM_SINGLE, 1, NULL},
    {"greek", "ISO-8859-7", FORM_SINGLE, 1, NULL},
    {"hebrew", "ISO-8859-8", FORM_SINGLE, 1, NULL},
    {"hp8", "HP-ROMAN8", FORM_SINGLE, 1, NULL},
    {"keybcs2", "CP437", FORM_SINGLE, 1, NULL},
    {"koi8r", "KOI8-R", FORM_SINGLE, 1, NULL},
    {"koi8u", "KOI8-U", FORM_SINGLE, 1, NULL},
    {"latin2", "ISO-8859-2", FORM_SINGLE, 1, NULL},
    {"latin5", "ISO-8859-9", FORM_SINGLE, 1, NULL},
    {"latin7", "ISO-8859-13", FORM_SINGLE, 1, NULL},
    {"macce", "MAC-CENTRALEUROPE", FORM_SINGLE, 1, NULL},
    {"macroman", "MACINTOSH", FORM_SINGLE, 1, NULL},
    {"sjis", "SJIS", FORM_SHIFT_JIS, 2, NULL},
    {"swe7", "ASCII", FORM_SINGLE, 1, NULL},
    {"tis620", "TIS-620", FORM_SINGLE, 1, NULL},
    {"ucs2", "UCS-2BE", FORM_WIDE, 2, NULL},
    {"ujis", "EUC-JP", FORM_EUC_JP, 3, NULL},
    {"utf16", "UTF-16BE", FORM_WIDE, 4, NULL},
    {"utf16le", "UTF-16LE", FORM_WIDE, 4, NULL},
    {"utf32", "UTF-32BE", FORM_WIDE, 4, NULL},
};

const Charset *charset_find(const char *name)
{
    for (size_t i = 0; name && i < CHARSET_COUNT; i++) {
        if (g_str_equal(name, charset_table[i].name))
            return &charset_table[i];
    }
    return NULL;
}

const char *charset_of_collation(unsigned id)
{
    return id == 8 ? "latin1" : "utf8mb4";
}
