/* The servers' character sets, and how each differs from the nearest that iconv has. */
#pragma once

#include "cachetail/binlog/charset.h"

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

enum {
    CHARSET_COUNT = 42,
};

extern const Charset charset_table[CHARSET_COUNT];
