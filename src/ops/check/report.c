#include "cachetail/ops/report.h"

#include "cachetail/base/error.h"

Report *report_new(void)
{
    Report *report = g_new(Report, 1);
    *report = (Report){.findings = g_ptr_array_new_with_free_func(g_free),
                       .trials = g_array_new(FALSE, FALSE, sizeof(KeyTrial)),
                       .seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                       .muted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    return report;
}

void report_free(Report *report)
{
    if (report == NULL)
        return;
    g_ptr_array_unref(report->findings);
    g_array_unref(report->trials);
    g_hash_table_unref(report->seen);
    g_hash_table_unref(report->muted);
    g_free(report);
}

const char *report_text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return g_intern_string(text);
}

/* After the last finding of its subject, or else at the end. */
static void insert(Report *report, CheckFinding *finding)
{
    unsigned at = report->findings->len;
    while (at > 0 && ((CheckFinding *)report->findings->pdata[at - 1])->subject != finding->subject)
        at--;
    g_ptr_array_insert(report->findings, at > 0 ? (int)at : -1, finding);
}

void report_mute(Report *report, const char *subject, const char *code)
{
    g_hash_table_add(report->muted, g_strjoin("\n", subject, code, NULL));
}

void report_add(Report *report, CheckFinding finding, const char *format, ...)
{
    g_autofree char *kind = g_strjoin("\n", finding.subject, finding.code, NULL);
    if (g_hash_table_contains(report->muted, kind))
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *identity = g_strjoin("\n", finding.subject, finding.code,
                                          finding.topic != NULL ? finding.topic : message, NULL);
    CheckFinding *first = g_hash_table_lookup(report->seen, identity);
    if (first != NULL) {
        first->repeats += !g_str_equal(first->message, message);
        return;
    }
    first = g_new(CheckFinding, 1);
    *first = (CheckFinding){finding.level, g_intern_string(finding.subject),
                            g_intern_string(finding.code), g_intern_string(finding.fix),
                            .message = g_intern_string(message)};
    g_hash_table_insert(report->seen, g_steal_pointer(&identity), first);
    insert(report, first);
    report->worst = MAX(report->worst, finding.level);
}

void report_error(Report *report, const char *subject, const char *code, const GError *error)
{
    Level level = error_is_config(error) ? LEVEL_WRONG : LEVEL_FAILED;
    report_add(report, (CheckFinding){.level = level, subject, code}, "%s", error->message);
}
