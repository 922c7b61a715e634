#include "cachetail/binlog/folding.h"

#include <stdatomic.h>

#define FAMILIES (FOLD_UNICODE | FOLD_GENERAL | FOLD_GERMAN | FOLD_SWEDISH)
#define MOST_FOLDED_BYTES (G_UNICHAR_MAX_DECOMPOSITION_LENGTH * 16)

/* ---- Collations ---- */

static bool has(const char *collation, const char *word)
{
    return strstr(collation, word) != NULL;
}

static Folding family_of(const char *collation)
{
    if (g_str_has_prefix(collation, "latin1_swedish"))
        return FOLD_SWEDISH;
    if (has(collation, "_german2") || has(collation, "_de_pb_"))
        return FOLD_GERMAN;
    bool is_general = has(collation, "_general_") || g_str_has_prefix(collation, "latin1_german1");
    return is_general ? FOLD_GENERAL : FOLD_UNICODE;
}

Folding folding_of_collation(const char *collation)
{
    if (collation == NULL || g_str_equal(collation, "binary"))
        return 0;
    Folding folding = has(collation, "_0900_") || has(collation, "_nopad_") ? 0 : FOLD_PADDING;
    if (g_str_has_suffix(collation, "_bin"))
        return folding;
    if (g_str_has_suffix(collation, "_ci"))
        folding |= FOLD_CASE;
    if (has(collation, "_ai_") || ((folding & FOLD_CASE) != 0 && !has(collation, "_as_")))
        folding |= FOLD_ACCENTS;
    if (!has(collation, "_0900_") && !has(collation, "_520_") && !has(collation, "_uca1400_"))
        folding |= FOLD_EMOJI;
    return folding | family_of(collation);
}

bool folding_knows_collation(const char *collation)
{
    static const char *const known =
        "^(binary|.*_bin|latin1_(swedish|german2)(_nopad)?_ci|ascii_general(_nopad)?_ci"
        "|(utf|ucs)[^_]+_(general|unicode|unicode_520|german2|(de_pb_)?0900|uca1400)"
        "(_nopad)?(_a[is])?_c[is])$";
    return collation == NULL || g_regex_match_simple(known, collation, 0, 0);
}

/* ---- Characters ---- */

typedef struct {
    gunichar first;
    gunichar last;
    /* What `first` is taken for. The last character of that rises with each further one. */
    const char *text;
} FoldRule;

/* What the Unicode Collation Algorithm takes for equal, and Unicode's decompositions do not say. */
static const FoldRule unicode_rules[] = {
#include "folding_rules.h"
};

static int compare_to_rule(const void *character, const void *rule)
{
    gunichar c = *(const gunichar *)character;
    return (c > ((const FoldRule *)rule)->last) - (c < ((const FoldRule *)rule)->first);
}

/* A family's own rule for a letter in lower case, or NULL. */
static const char *find_family_rule(Folding family, gunichar c)
{
    static const struct {
        Folding family;
        gunichar letter;
        const char *text;
    } rules[] = {
        {FOLD_GENERAL, U'ß', "s"},  {FOLD_GERMAN, U'ä', "ae"}, {FOLD_GERMAN, U'ö', "oe"},
        {FOLD_GERMAN, U'ü', "ue"},  {FOLD_SWEDISH, U'å', "["}, {FOLD_SWEDISH, U'ä', "\\"},
        {FOLD_SWEDISH, U'æ', "\\"}, {FOLD_SWEDISH, U'ö', "]"}, {FOLD_SWEDISH, U'ü', "y"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
        if (rules[i].family == family && rules[i].letter == c)
            return rules[i].text;
    return NULL;
}

/* A union of families leaves out what they disagree on. */
static inline size_t fold_ascii(Folding folding, uint8_t c, uint8_t *out)
{
    Folding families = folding & FAMILIES;
    bool is_control = g_ascii_iscntrl(c) && (c < '\t' || c > '\r');
    if (is_control && families != 0)
        return 0;
    *out = (folding & FOLD_CASE) != 0 && g_ascii_isupper(c) ? c - 'A' + 'a' : c;
    bool is_disputed = (families & (families - 1)) != 0 && strchr("aeosuy[\\]", *out) != NULL;
    return is_disputed ? 0 : 1;
}

static size_t put(Folding folding, gunichar c, uint8_t *out)
{
    return c < 0x80 ? fold_ascii(folding, c, out) : (size_t)g_unichar_to_utf8(c, (char *)out);
}

static size_t put_text(Folding folding, const char *text, gunichar rise, bool is_upper,
                       uint8_t *out)
{
    size_t size = 0;
    for (const char *at = text; *at != '\0'; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at) + (*g_utf8_next_char(at) == '\0' ? rise : 0);
        size += put(folding, is_upper ? g_unichar_toupper(c) : c, out + size);
    }
    return size;
}

static gunichar lower_case(gunichar c)
{
    return g_unichar_tolower(g_unichar_toupper(c));
}

/* Of a character that has no decomposition. */
static size_t fold_simple(Folding folding, gunichar c, uint8_t *out)
{
    gunichar lower = lower_case(c);
    bool keeps_case = (folding & FOLD_CASE) == 0;
    const FoldRule *rule =
        bsearch(&lower, unicode_rules, G_N_ELEMENTS(unicode_rules), sizeof *rule, compare_to_rule);
    if (rule != NULL)
        return put_text(folding, rule->text, lower - rule->first,
                        keeps_case && g_unichar_isupper(c), out);
    GUnicodeType type = g_unichar_type(c);
    bool is_accent = type == G_UNICODE_NON_SPACING_MARK || type == G_UNICODE_ENCLOSING_MARK;
    if (c >= 0x80 && (type == G_UNICODE_FORMAT || type == G_UNICODE_CONTROL ||
                      (is_accent && (folding & FOLD_ACCENTS) != 0)))
        return 0;
    if (type == G_UNICODE_DECIMAL_NUMBER)
        return put(folding, '0' + g_unichar_digit_value(c), out);
    return put(folding, keeps_case ? c : lower, out);
}

static size_t fold_wide(Folding folding, gunichar c, uint8_t *out)
{
    if ((folding & FAMILIES) == 0)
        return put(folding, c, out);
    if (c > 0xFFFF && (folding & FOLD_EMOJI) != 0)
        return put(folding, 0xFFFD, out);
    const char *own = find_family_rule(folding & FAMILIES, lower_case(c));
    if (own != NULL)
        return put_text(folding, own, 0, (folding & FOLD_CASE) == 0 && g_unichar_isupper(c), out);
    gunichar pieces[G_UNICHAR_MAX_DECOMPOSITION_LENGTH];
    size_t count = g_unichar_fully_decompose(c, true, pieces, G_N_ELEMENTS(pieces));
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += fold_simple(folding, pieces[i], out + size);
    return size;
}

/* What fold_wide() has answered. It is one word, so threads share it without a lock. */
typedef struct {
    unsigned character : 16; /* 0 if there is none */
    unsigned folding : 12;
    unsigned size : 4;
    uint8_t bytes[4];
} KnownFold;

G_STATIC_ASSERT(FOLDING_LIMIT <= 1 << 12 && sizeof(KnownFold) == sizeof(uint64_t));

/* GLib's tables take several searches for each character, and a cache's keys have few. */
static size_t recall_wide(Folding folding, gunichar c, uint8_t *out)
{
    static _Atomic KnownFold table[4096];
    _Atomic KnownFold *place = &table[(c + 61 * folding) % G_N_ELEMENTS(table)];
    KnownFold known = atomic_load_explicit(place, memory_order_relaxed);
    if (known.character == c && known.folding == folding) {
        memcpy(out, known.bytes, sizeof known.bytes);
        return known.size;
    }
    size_t size = fold_wide(folding, c, out);
    if (c <= UINT16_MAX && folding < FOLDING_LIMIT && size <= sizeof known.bytes) {
        known = (KnownFold){.character = c, .folding = folding, .size = size};
        memcpy(known.bytes, out, size);
        atomic_store_explicit(place, known, memory_order_relaxed);
    }
    return size;
}

/* Takes a character off `text`, and returns its folded form, which may lie in `room`. */
static Bytes fold_next(Folding folding, Bytes *text, uint8_t room[static MOST_FOLDED_BYTES])
{
    const char *at = (const char *)text->data;
    Bytes folded = bytes_of(at, 1);
    size_t width = 1;
    if (text->data[0] < 0x80) {
        folded = bytes_of(room, fold_ascii(folding, text->data[0], room));
    } else {
        gunichar c = g_utf8_get_char_validated(at, (gssize)text->len);
        if (g_unichar_validate(c)) {
            width = g_utf8_next_char(at) - at;
            folded = bytes_of(room, recall_wide(folding, c, room));
        }
    }
    *text = bytes_of(text->data + width, text->len - width);
    return folded;
}

/* ---- Texts ---- */

static bool keeps_spaces_before(Folding folding, uint8_t next)
{
    return (folding & FOLD_SPACES) == 0 &&
           ((folding & FOLD_PADDING) == 0 || g_ascii_isalnum(next) || next >= 0x80);
}

size_t fold_text(Folding folding, Bytes text, GString *out)
{
    size_t changes = 0;
    size_t spaces = 0; /* that wait to see what follows */
    uint8_t room[MOST_FOLDED_BYTES];
    while (text.len > 0) {
        const uint8_t *start = text.data;
        if (spaces == 0 && g_ascii_isgraph(*start) && fold_ascii(folding, *start, room) == 1) {
            changes += room[0] != *start;
            g_string_append_c(out, (char)room[0]);
            text = bytes_of(start + 1, text.len - 1);
            continue;
        }
        Bytes folded = fold_next(folding, &text, room);
        changes += !bytes_equal(folded, bytes_of(start, text.data - start));
        for (size_t i = 0; i < folded.len; i++) {
            if (folded.data[i] == ' ' && !keeps_spaces_before(folding, ' ')) {
                spaces++;
                continue;
            }
            for (; spaces > 0 && keeps_spaces_before(folding, folded.data[i]); spaces--)
                g_string_append_c(out, ' ');
            changes += spaces;
            spaces = 0;
            g_string_append_c(out, (char)folded.data[i]);
        }
    }
    return changes + spaces;
}

void fold_mark_spellings(Folding folding, Bytes folded, Bytes text, bool *ends)
{
    uint8_t room[MOST_FOLDED_BYTES];
    size_t matched = 0;
    for (Bytes rest = text;;) {
        ends[text.len - rest.len] |= matched == folded.len;
        if (rest.len == 0)
            return;
        Bytes next = fold_next(folding, &rest, room);
        for (size_t i = 0; i < next.len; i++) {
            if (matched < folded.len && next.data[i] == folded.data[matched])
                matched++;
            else if (next.data[i] != ' ' || keeps_spaces_before(folding, ' '))
                return;
        }
    }
}
