#include "cachetail/base/suggest.h"

#include <stdbool.h>
#include <string.h>

#define LONGEST 256
#define MOST_LISTED 20

static bool same_letter(char a, char b)
{
    return g_ascii_tolower(a) == g_ascii_tolower(b);
}

/* Counts insertions, deletions, changes, and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_len, const char *b, size_t b_len)
{
    size_t rows[3][LONGEST + 1] = {0};
    for (size_t j = 0; j <= b_len; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a_len; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3];
        const size_t *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b_len; j++) {
            row[j] = MIN(above[j], row[j - 1]) + 1;
            row[j] = MIN(row[j], above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_len % 3][b_len];
}

const char *suggest_nearest(const char *name, const char *const *candidates, size_t count)
{
    const char *nearest = NULL;
    size_t least = G_MAXSIZE;
    size_t name_len = strlen(name);
    for (size_t i = 0; i < count && name_len <= LONGEST; i++) {
        size_t len = strlen(candidates[i]);
        if (len > LONGEST)
            continue;
        size_t distance = edit_distance(name, name_len, candidates[i], len);
        size_t shared = MIN(len, name_len);
        bool is_prefix = shared >= 4 && g_ascii_strncasecmp(name, candidates[i], shared) == 0;
        /* On a tie the longer wins: leaving a letter out is the commonest slip. */
        bool is_nearer =
            !nearest || distance < least || (distance == least && len > strlen(nearest));
        if ((is_prefix || distance <= MAX(name_len / 3, 1)) && is_nearer) {
            nearest = candidates[i];
            least = distance;
        }
    }
    return nearest;
}

char *suggest_remedy(const char *name, const char *const *candidates, size_t count)
{
    const char *nearest = suggest_nearest(name, candidates, count);
    if (nearest)
        return g_strdup_printf("did you mean \"%s\"?", nearest);
    GString *out = g_string_new(count > 0 ? "expected one of: " : "there are none");
    for (size_t i = 0; i < MIN(count, MOST_LISTED); i++)
        g_string_append_printf(out, "%s%s", i > 0 ? ", " : "", candidates[i]);
    if (count > MOST_LISTED)
        g_string_append_printf(out, " and %zu more", count - MOST_LISTED);
    return g_string_free(out, FALSE);
}
