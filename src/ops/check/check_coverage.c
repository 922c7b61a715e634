/* The summary of `cachetail coverage`, with which `check` ends. */
#include "cachetail/ops/coverage.h"
#include "checker.h"

#define SAMPLE 100000
#define MOST_NAMED 12

static void add_summary(Report *report, const Coverage *coverage)
{
    g_autofree char *sample = coverage_describe_sample(coverage);
    size_t mapped = 0, listed = 0;
    for (unsigned i = 0; i < coverage->lines->len; i++) {
        const CoverageLine *line = coverage->lines->pdata[i];
        mapped += line->mapping != NULL;
        listed += line->listed != NULL;
    }
    report->coverage = coverage->lines->len == 0 ? COVERAGE_EMPTY : COVERAGE_KNOWN;
    report->uncovered = coverage->uncovered;
    CheckFinding finding = FINDING(LEVEL_OK, "Coverage", "coverage");
    if (coverage->lines->len == 0)
        report_add(report, finding, "the cache is empty");
    else
        report_add(report, finding,
                   "in %s: %zu famil%s mapped, %zu listed in `unmapped`, %zu not covered", sample,
                   mapped, mapped == 1 ? "y is" : "ies are", listed, coverage->uncovered);
}

void check_coverage(Checker *checker)
{
    Report *report = checker->report;
    for (unsigned node = 0; node < checker->connections->len; node++)
        if (redis_session(checker->connections->pdata[node]) == 0)
            return;
    g_autoptr(GError) error = NULL;
    g_autoptr(CacheReader) cache = cache_reader_new(&checker->config->redis);
    g_autoptr(Coverage) coverage =
        coverage_survey(checker->config, checker->source, checker->schema, cache, SAMPLE, &error);
    if (coverage == NULL) {
        report_add(report, FINDING(LEVEL_WARNING, "Coverage", "coverage"), "%s", error->message);
        return;
    }
    add_summary(report, coverage);
    size_t named = MIN(coverage->uncovered, MOST_NAMED);
    for (size_t i = 0; i < named; i++) {
        const CoverageLine *line = coverage->lines->pdata[i];
        g_autofree char *size = coverage_describe_size(coverage, line);
        CheckFinding finding = FINDING(LEVEL_WARNING, "Coverage", "uncovered");
        if (i == named - 1)
            finding.fix = "map each, or list it in `unmapped`; `cachetail coverage` proposes how";
        const char *more =
            i == named - 1 && coverage->uncovered > named
                ? report_text(", nor %zu smaller families", coverage->uncovered - named)
                : "";
        report_add(report, finding, "nothing covers %s (%s)%s", line->shape, size, more);
    }
}
