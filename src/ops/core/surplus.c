#include "surplus.h"

#include <time.h>

#define SHORTEST_SECRET 16
#define SHORTEST_WORD 4
#define SHORTEST_NUMBER 7

static bool row_has(const TableOutline *table, const Bytes *row, Bytes text)
{
    for (unsigned column = 0; column < table->count; column++) {
        g_autoptr(GString) hex =
            table->columns[column].type->type == COLUMN_BINARY ? g_string_new(NULL) : NULL;
        if (hex != NULL)
            part_fold(row[column], hex);
        Bytes cell = hex != NULL ? bytes_of_string(hex) : row[column];
        if (cell.len >= text.len && memmem(cell.data, cell.len, text.data, text.len) != NULL)
            return true;
    }
    return false;
}

static bool rows_have(const GPtrArray *trials, size_t specimen, Bytes text)
{
    for (unsigned i = 0; i < trials->len; i++) {
        const Trial *trial = trials->pdata[i];
        for (unsigned j = 0; j < trial->rows[specimen]->len; j++)
            if (row_has(trial->table, trial->rows[specimen]->pdata[j], text))
                return true;
    }
    return false;
}

/* As seconds or milliseconds since 1970. */
static bool rows_have_day(const GPtrArray *trials, size_t specimen, Bytes digits)
{
    time_t seconds = 0;
    for (size_t i = 0; i < 10; i++)
        seconds = seconds * 10 + digits.data[i] - '0';
    struct tm day;
    char text[40];
    gmtime_r(&seconds, &day);
    g_snprintf(text, sizeof text, "%d-%02d-%02d", day.tm_year + 1900, day.tm_mon + 1, day.tm_mday);
    return rows_have(trials, specimen, bytes_of_text(text));
}

static bool is_time_of_day(Bytes text)
{
    for (size_t i = 0; i < 8; i++)
        if (i == text.len || (i % 3 == 2 ? text.data[i] != ':' : !g_ascii_isdigit(text.data[i])))
            return false;
    return true;
}

/* The next run of ASCII letters and digits from *at on, or an address. Of a time of day it gives
 * the minutes and seconds, which few zones change, as an ATOM_DATE. */
static Atom next_token(Bytes value, size_t *at)
{
    while (*at < value.len && !g_ascii_isalnum(value.data[*at]))
        ++*at;
    size_t start = *at, end = start;
    while (end < value.len &&
           (g_ascii_isalnum(value.data[end]) || (value.data[end] == '.' && end - start < 15)))
        end++;
    if (end - start >= 2 && is_time_of_day(bytes_after(value, end - 2))) {
        *at = end + 6;
        return (Atom){ATOM_DATE, bytes_of(value.data + end + 1, 5)};
    }
    Atom token = end > start ? atom_read(bytes_of(value.data + start, end - start)) : (Atom){0};
    *at += token.text.len;
    return token;
}

/* Without its ends: a binary format's next tag may be a letter, and so may a length. */
static Bytes trim(Atom token)
{
    if (token.kind == ATOM_INTEGER || token.kind == ATOM_DATE)
        return token.text;
    size_t before = token.text.len >= 32, after = token.text.len >= 6 ? 2 : token.text.len >= 4;
    return bytes_of(token.text.data + before, token.text.len - before - after);
}

/* Seconds or milliseconds from 1970 to some time in this half of the century. */
static bool is_epoch(Atom token)
{
    return token.kind == ATOM_INTEGER && (token.text.len == 10 || token.text.len == 13) &&
           *token.text.data <= '2';
}

static bool has(Bytes text, Bytes part)
{
    return memmem(text.data, text.len, part.data, part.len) != NULL;
}

/* Only the start of a long cell is read, so the value's words may be from the rest of it. */
static bool has_long_cell(const GPtrArray *trials, size_t specimen)
{
    const Trial *trial = trials->pdata[0];
    for (unsigned column = 0; trial->rows[specimen]->len > 0 && column < trial->table->count;
         column++)
        if ((trial->telling >> column & 1) &&
            ((const Bytes *)trial->rows[specimen]->pdata[0])[column].len >= LONGEST_CELL)
            return true;
    return false;
}

ValueSurplus surplus_find(const GPtrArray *trials, size_t specimen, const KeySet *harmless)
{
    const Subject *subject = ((const Trial *)trials->pdata[0])->subject;
    Bytes value = bytes_of_string(subject->specimens[specimen].value.text);
    Bytes other = bytes_of_string(subject->specimens[(specimen + 1) % subject->count].value.text);
    bool minds_words = !has_long_cell(trials, specimen);
    ValueSurplus surplus = {0};
    size_t at = 0;
    for (Atom token; (token = next_token(value, &at)).text.len > 0;) {
        StateWord word =
            surplus.word.is_certain ? surplus.word : words_find_state(token.text, harmless);
        if (word.kind != NULL && word.word != surplus.word.word &&
            !rows_have(trials, specimen, trim(token)))
            surplus.word = word;
        bool is_secret =
            token.kind == ATOM_ADDRESS || ((token.kind == ATOM_RANDOM || token.kind == ATOM_HEX) &&
                                           token.text.len >= SHORTEST_SECRET);
        bool is_time = token.kind == ATOM_DATE || is_epoch(token);
        bool is_text =
            minds_words &&
            token.text.len >= (token.kind == ATOM_INTEGER ? SHORTEST_NUMBER : SHORTEST_WORD);
        bool *finding = is_secret ? &surplus.has_secret
                        : is_time ? &surplus.has_time
                        : is_text ? &surplus.has_text
                                  : NULL;
        if (finding == NULL || *finding ||
            (subject->count > 1 ? has(other, trim(token)) : !is_secret && !is_time))
            continue;
        *finding =
            !has(subject->specimens[specimen].key, trim(token)) &&
            !rows_have(trials, specimen, trim(token)) &&
            !(token.kind == ATOM_INTEGER && is_time && rows_have_day(trials, specimen, token.text));
    }
    return surplus;
}
