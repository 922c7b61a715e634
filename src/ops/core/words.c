#include "cachetail/ops/words.h"

#define SHORTEST_HEX 16
#define LONGEST_INTEGER 20
#define LONGEST_WORD 40
#define ALWAYS_A_WORD 5 /* as "i18n" */
#define MOST_NAME_WORDS 4

/* ---- Atoms ---- */

static bool is_letter(uint8_t byte)
{
    return g_ascii_isalpha(byte) || byte >= 0x80;
}

static bool ends_at(Bytes text, size_t at)
{
    return at == text.len || !(is_letter(text.data[at]) || g_ascii_isdigit(text.data[at]));
}

/* In `picture`, 9 is a digit and x a hex digit. The length, or 0. */
static size_t match_picture(Bytes text, const char *picture)
{
    size_t len = strlen(picture);
    if (text.len < len || !ends_at(text, len))
        return 0;
    for (size_t i = 0; i < len; i++) {
        uint8_t byte = text.data[i];
        if (picture[i] == '9'   ? !g_ascii_isdigit(byte)
            : picture[i] == 'x' ? !g_ascii_isxdigit(byte)
                                : byte != (uint8_t)picture[i])
            return 0;
    }
    return len;
}

static size_t match_ipv4(Bytes text)
{
    size_t at = 0;
    for (int part = 0; part < 4; part++) {
        if (part > 0 && (at == text.len || text.data[at++] != '.'))
            return 0;
        size_t start = at;
        while (at < text.len && at < start + 3 && g_ascii_isdigit(text.data[at]))
            at++;
        if (at == start)
            return 0;
    }
    return ends_at(text, at) ? at : 0;
}

static size_t match_ipv6(Bytes text)
{
    if (text.len < 7 || text.data[4] != ':' || (text.data[0] != '2' && text.data[0] != 'f'))
        return 0;
    size_t end = 0, groups = 0;
    bool is_short = false;
    for (size_t at = 0; groups < 8; at++) {
        size_t start = at;
        while (at < text.len && at < start + 4 && g_ascii_isxdigit(text.data[at]))
            at++;
        if (!ends_at(text, at) || (at == start && is_short))
            break;
        is_short |= at == start;
        groups++;
        end = at > start ? at : end;
        if (at == text.len || text.data[at] != ':')
            break;
    }
    return groups == 8 || (is_short && groups > 3) ? end : 0;
}

static bool could_be_typed(Bytes run)
{
    if (!bytes_is_utf8(run) || run.len > LONGEST_WORD)
        return false;
    if (run.len <= ALWAYS_A_WORD)
        return true;
    size_t letters = 0, humps = 0, consonants = 0;
    for (; letters < run.len && is_letter(run.data[letters]); letters++) {
        uint8_t byte = run.data[letters];
        bool is_hump =
            letters > 0 && g_ascii_isupper(byte) && g_ascii_islower(run.data[letters - 1]);
        humps += is_hump;
        bool is_vowel = byte >= 0x80 || strchr("aeiouy", g_ascii_tolower((char)byte)) != NULL;
        consonants = is_vowel ? 0 : is_hump ? 1 : consonants + 1;
        if (consonants > 5)
            return false;
    }
    for (size_t i = letters; i < run.len; i++)
        if (!g_ascii_isdigit(run.data[i]))
            return false;
    return letters > 0 && run.len - letters <= 4 && humps * 4 < letters;
}

bool word_is_jumbled(Bytes word)
{
    size_t changes = 0;
    for (size_t i = 1; i < word.len; i++)
        changes += g_ascii_isupper(word.data[i]) ? !g_ascii_isupper(word.data[i - 1])
                                                 : i > 1 && g_ascii_isupper(word.data[i - 1]) &&
                                                       g_ascii_isupper(word.data[i - 2]);
    return changes * 5 > word.len;
}

Atom atom_read(Bytes text)
{
    size_t len = 0, digits = 0, hex_digits = 0;
    for (; !ends_at(text, len); len++) {
        digits += g_ascii_isdigit(text.data[len]);
        hex_digits += g_ascii_isxdigit(text.data[len]);
    }
    if (len == 0)
        return (Atom){ATOM_SEPARATOR, bytes_of(text.data, 1)};
    size_t longer = 0;
    if (len == 8 && (longer = match_picture(text, "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx")) > 0)
        return (Atom){ATOM_UUID, bytes_of(text.data, longer)};
    if (len == 4 && (longer = match_picture(text, "9999-99-99")) > 0)
        return (Atom){ATOM_DATE, bytes_of(text.data, longer)};
    if (len <= 4 && (longer = len < 4 ? match_ipv4(text) : match_ipv6(text)) > 0)
        return (Atom){ATOM_ADDRESS, bytes_of(text.data, longer)};
    Bytes run = bytes_of(text.data, len);
    if (digits == len && len <= LONGEST_INTEGER)
        return (Atom){ATOM_INTEGER, run};
    if (hex_digits == len && len >= SHORTEST_HEX)
        return (Atom){ATOM_HEX, run};
    return (Atom){could_be_typed(run) ? ATOM_WORD : ATOM_RANDOM, run};
}

/* ---- Names ---- */

/* Not always English, but the same for a word and its plural. */
static void make_singular(GString *word)
{
    if (word->len > 3 && word->str[word->len - 1] == 's' && word->str[word->len - 2] != 's')
        g_string_truncate(word, word->len - 1);
    if (word->len > 3 && g_str_has_suffix(word->str, "ie"))
        g_string_append_c(g_string_truncate(word, word->len - 2), 'y');
    if (g_str_has_suffix(word->str, "sse") || g_str_has_suffix(word->str, "xe"))
        g_string_truncate(word, word->len - 1);
}

bool words_next(Bytes *text, GString *word)
{
    size_t at = 0;
    while (at < text->len && !g_ascii_isalpha(text->data[at]))
        at++;
    g_string_truncate(word, 0);
    for (; at < text->len && g_ascii_isalpha(text->data[at]); at++) {
        if (word->len > 0 && g_ascii_isupper(text->data[at]) && g_ascii_islower(text->data[at - 1]))
            break;
        g_string_append_c(word, g_ascii_tolower((char)text->data[at]));
    }
    *text = bytes_after(*text, at);
    make_singular(word);
    return word->len > 0;
}

void words_join(Bytes text, GString *out)
{
    g_autoptr(GString) word = g_string_new(NULL);
    g_string_truncate(out, 0);
    while (words_next(&text, word))
        g_string_append(out, word->str);
}

void words_add_table(KeySet *names, const char *table)
{
    g_autoptr(GString) word = g_string_new(NULL), name = g_string_new(NULL);
    Bytes rest = bytes_of_text(table);
    do {
        words_join(rest, name);
        if (name->len > 2)
            key_set_add(names, bytes_of_string(name));
    } while (words_next(&rest, word));
}

bool words_have_name(Bytes text, const KeySet *names)
{
    g_autoptr(GString) word = g_string_new(NULL), name = g_string_new(NULL);
    do {
        g_string_truncate(name, 0);
        Bytes rest = text;
        for (int count = 0; count < MOST_NAME_WORDS && words_next(&rest, word); count++)
            if (key_set_find(names, bytes_of_string(g_string_append(name, word->str))) != SIZE_MAX)
                return true;
    } while (words_next(&text, word));
    return false;
}

/* ---- Data with no other copy ---- */

/* As words_next() gives them. */
static const struct {
    const char *kind;
    bool is_certain;
    const char *words[16];
} state_words[] = {
    {"sessions",
     true,
     {"sess", "session", "sessionid", "phpsessid", "csrf", "xsrf", "nonce", "otp", "captcha"}},
    {"locks", true, {"lock", "mutex", "redlock", "semaphore", "idempotency"}},
    {"queues", true, {"queue", "celery", "kombu", "sidekiq", "resque", "bullmq"}},
    {"counters", true, {"counter", "ratelimit", "throttle", "limiter"}},
    {"sessions",
     false,
     {"token", "sid", "jwt", "cart", "basket", "draft", "reset", "flash", "verify", "verification",
      "seen", "activity", "agent", "logged"}},
    {"locks", false, {"lease", "locked", "holder"}},
    {"queues", false, {"job", "pending", "outbox", "buffer"}},
    {"counters", false, {"attempt", "hit", "quota", "remaining"}},
};

StateWord words_find_state(Bytes text, const KeySet *harmless)
{
    StateWord found = {0};
    g_autoptr(GString) word = g_string_new(NULL);
    while (!found.is_certain && words_next(&text, word)) {
        if (word->len < 3 ||
            (harmless != NULL && key_set_find(harmless, bytes_of_string(word)) != SIZE_MAX))
            continue;
        for (size_t i = 0; i < G_N_ELEMENTS(state_words); i++)
            for (const char *const *known = state_words[i].words; *known != NULL; known++)
                if (**known == *word->str && strcmp(*known, word->str) == 0)
                    found = (StateWord){state_words[i].kind, *known, state_words[i].is_certain};
    }
    return found;
}
