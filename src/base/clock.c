#include "cachetail/base/clock.h"

#include "cachetail/base/error.h"

#include <string.h>

#define LONGEST (3650 * DAY)

static const struct {
    const char *name;
    int64_t length;
} units[] = {{"d", DAY}, {"h", HOUR}, {"m", MINUTE}, {"s", SECOND}, {"ms", MILLISECOND}};

static int64_t unit_length(const char *name, size_t len)
{
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
        if (strlen(units[i].name) == len && g_ascii_strncasecmp(units[i].name, name, len) == 0)
            return units[i].length;
    return 0;
}

bool duration_parse(const char *text, int64_t *duration, GError **error)
{
    double total = 0;
    const char *at = text + strspn(text, " ");
    do {
        g_autofree char *digits = g_strndup(at, strspn(at, "0123456789."));
        char *rest = NULL;
        double number = g_ascii_strtod(digits, &rest);
        at += strlen(digits);
        at += strspn(at, " ");
        size_t letters = strspn(at, G_CSET_a_2_z G_CSET_A_2_Z);
        bool is_number = rest != digits && *rest == '\0';
        if (is_number && *at == '\0')
            return error_config(error, "\"%s\" has no unit; did you mean \"%ss\" or \"%sms\"?",
                                text, text, text);
        if (!is_number || unit_length(at, letters) == 0)
            return error_config(error,
                                "\"%s\" is not a duration; write a number and a unit (ms, s, m, h "
                                "or d), such as \"500ms\"",
                                text);
        total += number * (double)unit_length(at, letters);
        at += letters;
        at += strspn(at, " ");
    } while (*at != '\0');
    if (total > (double)LONGEST)
        return error_config(error, "\"%s\" is longer than the limit of ten years", text);
    *duration = (int64_t)(total + 0.5);
    return true;
}

char *duration_format(int64_t duration)
{
    size_t i = 0;
    while (i + 1 < G_N_ELEMENTS(units) && duration < units[i].length)
        i++;
    return g_strdup_printf("%.4g%s", (double)duration / (double)units[i].length, units[i].name);
}
