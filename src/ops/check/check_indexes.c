/* Where there can be no index of keys: a {*} is then scanned for, and other spellings stay. */
#include "cachetail/mapping/filing.h"
#include "cachetail/redis/tracker.h"
#include "checker.h"

/* Why some node does not allow tracking, or NULL. */
static const char *find_refusal(const Checker *checker)
{
    for (size_t i = 0; i < checker->connections->len; i++) {
        RedisConnection *connection = checker->connections->pdata[i];
        if (redis_session(connection) == 0)
            continue;
        g_autoptr(GError) error = NULL;
        bool is_refused = false;
        g_autoptr(Tracker) tracker = tracker_open(
            connection, (char *[]){OWN_KEY_PREFIX "/absent", NULL}, &is_refused, &error);
        if (tracker != NULL)
            tracker_count_commands(connection, &(CommandCounts){0}, &is_refused, &error);
        if (is_refused)
            return report_text("%s", error->message);
    }
    return NULL;
}

typedef struct {
    const char *why; /* NULL if there is none */
    const char *fix;
} IndexObstacle;

static void check_column(Checker *checker, const CheckedMapping *checked, const Template *template,
                         size_t input, IndexObstacle obstacle)
{
    const Column *column = ((const MappedTable *)checked->shards->pdata[0])->columns[input];
    if (column == NULL || !is_caseless_text(column) || !template_uses(template, input))
        return;
    if (template_hides_spelling(template, input))
        obstacle = (IndexObstacle){"the key hides its spelling", NULL};
    else if (obstacle.why == NULL && !folding_knows_collation(column->collation))
        obstacle = (IndexObstacle){"that collation has letters of its own", NULL};
    if (obstacle.why == NULL || template_folds_case(template, input))
        return;
    const char *name = checked->mapping->inputs[input].name;
    const char *fix = obstacle.fix != NULL
                          ? obstacle.fix
                          : report_text("have the application lower-case it in the key, and write "
                                        "{%s|lower}",
                                        name);
    report_add(checker->report, FINDING(LEVEL_WARNING, checked->subject, "case", fix),
               "%s is case-insensitive (%s), and %s: a key that is cached under the caller's "
               "spelling, and not the row's, may never be invalidated",
               name, column->collation, obstacle.why);
}

static void check_template(Checker *checker, const CheckedMapping *checked,
                           const Template *template, IndexObstacle obstacle)
{
    const Template *field = checked->mapping->field;
    bool is_scanned = template_has_wildcard(template) && obstacle.why != NULL;
    if (is_scanned)
        report_add(checker->report,
                   FINDING(LEVEL_WARNING, checked->subject, "wildcard",
                           .fix = obstacle.fix != NULL
                                      ? obstacle.fix
                                      : "if the application has a generation key for these, map "
                                        "that instead; `watch` and `when` make the sweeps rarer"),
                   "%s has {*}, and %s, so every change is a sweep that scans %s",
                   template_text(template), obstacle.why,
                   template == field ? "the hash" : "all of Redis");
    /* A scan finds every spelling of a key, but for one at its start. */
    if (is_scanned && template != field && template_text(template)[0] != '{')
        obstacle.why = NULL;
    for (size_t i = 0; checked->shards->len > 0 && i < checked->mapping->input_count; i++)
        check_column(checker, checked, template, i, obstacle);
}

void check_indexes(Checker *checker)
{
    IndexObstacle common = {"index_megabytes is 0", "remove that setting"};
    if (checker->config->index_bytes > 0)
        common = (IndexObstacle){find_refusal(checker), NULL};
    if (common.why != NULL && strstr(common.why, "NOPERM") != NULL)
        common.fix = "allow +info +client|tracking +subscribe &__redis__:invalidate in the ACL";
    g_autoptr(GPtrArray) filings = filings_new(checker->config->mappings);
    for (size_t i = 0; i < checker->mapping_count; i++) {
        const CheckedMapping *checked = &checker->mappings[i];
        for (size_t j = 0; j < filings->len; j++) {
            const Filing *filing = filings->pdata[j];
            IndexObstacle own = {filing_obstacle(filing), NULL};
            if (filing->mapping == checked->mapping)
                check_template(checker, checked, filing->template,
                               own.why != NULL || common.why == NULL ? own : common);
        }
        if (checked->mapping->field != NULL)
            check_template(checker, checked, checked->mapping->field,
                           (IndexObstacle){"Redis does not report fields", NULL});
    }
}
