#include "cachetail/ops/init.h"

#include "../table_info.h"
#include "cachetail/base/error.h"
#include "cachetail/config/starter.h"
#include "cachetail/journal/journal.h"
#include "cachetail/mysql/attached.h"
#include "cachetail/ops/learn.h"
#include "guess.h"

/* The lines for the `mysql` group, or "". */
static char *describe_replicas(const MysqlConfig *config, Server *source)
{
    bool is_stated = config->replicas.count > 0 || config->lists_all_replicas;
    g_autoptr(GPtrArray) attached = is_stated ? NULL : attached_list(source, NULL);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) list = g_string_new(NULL);
    for (size_t i = 0; attached != NULL && i < attached->len; i++) {
        const AttachedReplica *replica = attached->pdata[i];
        for (char **host = replica->hosts; *host != NULL; host++) {
            char *label =
                endpoint_label(*host, replica->port != 0 ? replica->port : source->endpoint->port);
            g_autofree char *quoted = config_quote(bytes_of_text(label));
            if (g_hash_table_add(seen, label))
                g_string_append_printf(list, "%s%s", list->len > 0 ? ", " : "", quoted);
        }
    }
    if (list->len == 0)
        return g_strdup("");
    return g_strdup_printf(
        "  # These read the binlog now. Keep only replicas that applications read:\n"
        "  # cachetail logs in to each.\n  replicas = [%s];\n",
        list->str);
}

static void write_head(GString *out, const Config *config, const char *servers, Server *source)
{
    g_autofree char *account = read_current_account(source);
    g_string_append(
        out,
        "# A starting point from `cachetail init`. Read it, then run `cachetail check`.\n"
        "#\n# All that the account needs:\n"
        "#   GRANT SELECT, SHOW VIEW, PROCESS, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO ");
    bytes_append_harmless(out, bytes_of_text(account));
    g_string_append_printf(out, ";\n\n%s", servers);
    g_autofree char *replicas = describe_replicas(&config->mysql, source);
    const char *group = strstr(out->str, "\nmysql = {\n");
    g_string_insert(out, strstr(group, "\n}") + 1 - out->str, replicas);
    if (config->mysql.password != NULL && strstr(servers, "\n  password_file = ") == NULL)
        g_string_append(
            out, "# MySQL's password is not here: add mysql.password_file, or set $MYSQL_PWD.\n");
    g_autofree char *journal = journal_probe(config, NULL);
    if (journal != NULL || strstr(servers, "state_dir = ") != NULL)
        return;
    g_autofree char *folder =
        g_build_filename(g_get_user_state_dir(), "cachetail", config->name, NULL);
    g_autofree char *quoted = config_quote(bytes_of_text(folder));
    g_string_append_printf(out,
                           "# For a trial as this user. Remove it for the system's service.\n"
                           "state_dir = %s;\n",
                           quoted);
}

/* Returns how many are sure. */
static size_t write_mappings(GString *out, const Coverage *coverage, const Learning *learning)
{
    g_autofree char *sample = coverage_describe_sample(coverage);
    g_string_append_printf(out,
                           "\n# Learnt from %s. cachetail may delete any key that fits a mapping,\n"
                           "# so whatever reads one must reload it on a miss.\n",
                           sample);
    if (learning->missed > 0)
        g_string_append_printf(out,
                               "# %zu of the tables could not be searched in full: they were slow, "
                               "or may not be read.\n",
                               learning->missed);
    g_string_append(out, "mappings = (\n");
    size_t sure = 0;
    for (int is_doubtful = 0; is_doubtful < 2; is_doubtful++) {
        for (unsigned i = 0; i < learning->proposals->len; i++) {
            const Proposal *proposal = learning->proposals->pdata[i];
            if ((proposal->doubt != NULL) != is_doubtful)
                continue;
            proposal_append(g_string_append(out, g_str_has_suffix(out->str, "(\n") ? "" : "\n"),
                            proposal, "  ");
            sure += !is_doubtful;
        }
    }
    g_string_append(out, ");\n");
    return sure;
}

static void write_unmapped(GString *out, const Coverage *coverage, const Learning *learning)
{
    g_autoptr(GString) lines = g_string_new(NULL);
    for (unsigned i = 0; i < learning->unmapped->len; i++) {
        g_autofree char *glob = config_quote(bytes_of_text(learning->unmapped->pdata[i]));
        g_string_append_printf(lines, "  %s,\n", glob);
    }
    for (size_t i = 0; i < coverage->uncovered; i++) {
        const CoverageLine *line = coverage->lines->pdata[i];
        const Lesson *lesson = &g_array_index(learning->lessons, Lesson, i);
        if (lesson->is_settled)
            continue;
        g_autoptr(GString) glob = family_glob(line->family);
        g_autofree char *quoted = config_quote(bytes_of_string(glob));
        g_autofree char *size = coverage_describe_size(coverage, line);
        const char *remark = lesson->remark != NULL       ? lesson->remark
                             : lesson->proposals->len > 0 ? "see above"
                                                          : "no table was found for it";
        /* A glob that matches every key would hide all later families too. */
        if (glob->str[strspn(glob->str, "*")] != '\0')
            g_string_append_printf(lines, "  # %s,  # %s, %s: %s\n", quoted, line->shape, size,
                                   remark);
        else
            g_string_append_printf(lines, "  ## Name each key of %s, %s: %s\n", line->shape, size,
                                   remark);
    }
    if (lines->len > 0)
        g_string_append_printf(
            out,
            "\n# Keys that need no mapping. `check` and `coverage` name each family below until "
            "you map it,\n"
            "# or take out its first # because no row feeds it.\nunmapped = [\n%s];\n",
            lines->str);
}

bool init_write(GString *out, const Config *config, const char *servers, Server *source,
                const char *const *wanted, GError **error)
{
    g_autoptr(CacheReader) cache = cache_reader_new(&config->redis);
    g_autoptr(Coverage) coverage =
        coverage_survey(config, source, NULL, cache, USUAL_SAMPLE, error);
    g_autoptr(GPtrArray) tables =
        coverage != NULL ? tables_select(coverage->tables, wanted, source->folds_names, error)
                         : NULL;
    if (tables == NULL || !coverage_describe(coverage, cache, error))
        return false;
    g_autoptr(GString) head = g_string_new(NULL);
    write_head(head, config, servers, source);
    if (coverage->uncovered == 0) {
        bool is_guessed = guess_mappings(head, source, tables, coverage->tables, error);
        g_string_append(out, is_guessed ? head->str : "");
        return is_guessed;
    }
    g_autoptr(Learning) learning =
        learn(coverage, &(LearnSetup){config, source, cache, tables, .may_show_keys = true}, error);
    if (learning == NULL)
        return false;
    size_t sure = write_mappings(g_string_append(out, head->str), coverage, learning);
    write_unmapped(out, coverage, learning);
    return sure > 0 ||
           error_fail(
               error,
               "no mapping is sure, so the file has none yet; its comments say what was found");
}
