/* What follows a "|" in a placeholder. */
#pragma once

#include "cachetail/base/bytes.h"

/* A longer key would not fit a journal record, so the value that makes it so counts as unknown. */
#define MAX_KEY_BYTES ((size_t)256 * 1024)

typedef enum {
    FILTER_LOWER,
    FILTER_UPPER,
    FILTER_HEX,
    FILTER_UUID,
    FILTER_MD5,
    FILTER_SHA1,
    FILTER_DATE,
    FILTER_DEFAULT,
    FILTER_REPLACE,
} FilterKind;

typedef struct {
    FilterKind kind;
    char *from; /* replace */
    char *to;   /* replace, default */
} Filter;

#define UUID_PICTURE "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
#define DATE_PICTURE "9999-99-99"
#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"

/* Reads from after the "|" up to the next "|" or "}". Clear the filter even if this fails. */
bool filter_parse(Filter *filter, const char **at, GError **error);
void filter_clear(Filter *filter);

/* Replaces *text with the result, which lasts until this thread's next call. False if there is no
 * telling what the application would make of the text. */
bool filters_apply(const Filter *filters, size_t count, Bytes *text);

/* Whether `text` is spelled as `picture`, in which 9 is a digit, and x and X are hex digits. */
bool picture_fits(Bytes picture, const uint8_t *text);
