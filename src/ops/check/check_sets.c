/* Sets that name other keys: whether a mapping would delete one, and whether `members` reaches what
 * they name. Members may be secrets, so none is shown. */
#include "cachetail/mapping/members.h"
#include "cachetail/redis/scan.h"
#include "checker.h"

#define MOST_SETS 10    /* of a mapping */
#define MOST_MEMBERS 20 /* of a set */
#define MOST_PREFIX 200 /* bytes */

#define MAGENTO_SETS "zc:ti:"
#define MAGENTO_KEYS "zc:k:"

/* What some of a mapping's keys have turned out to be. */
typedef struct {
    const MemberOwner *owner; /* or NULL */
    size_t sets;
    size_t members;
    size_t fitting;
    size_t cached;
    GBytes *example;        /* the key of a member that fits, or NULL */
    const char *other_type; /* a key that is not a set, printable; or NULL */
    bool is_denied;
    /* A set whose members are keys under a prefix that the mapping does not have; or NULL. */
    const char *naming_set;
    Bytes prefix;
} SetSurvey;

static const char *show(Bytes key)
{
    g_autofree char *shown = bytes_printable(key);
    return report_text("%.200s", shown);
}

static bool is_cached(Checker *checker, Bytes prefix, Bytes member)
{
    g_autoptr(GString) key = g_string_new(NULL);
    bytes_append(key, prefix);
    bytes_append(key, member);
    CacheQuestion question = {.key = bytes_of_string(key)};
    cache_ask(checker, &question, 1);
    return question.is_found;
}

/* A cached set of ids, such as user:1:friends, names no keys, though user:2 may well exist. So a
 * prefix is looked for only before a member that has several parts, as Laravel's do. */
static bool find_prefix(Checker *checker, Bytes set, Bytes member, Bytes *prefix)
{
    *prefix = bytes_of_text(bytes_start_with(set, bytes_of_text(MAGENTO_SETS)) ? MAGENTO_KEYS : "");
    if (is_cached(checker, *prefix, member))
        return true;
    if (memchr(member.data, ':', member.len) == NULL)
        return false;
    for (size_t len = 1; len < MIN(set.len, MOST_PREFIX); len++) {
        *prefix = bytes_of(set.data, len);
        bool may_end =
            !g_ascii_isalnum(set.data[len - 1]) ||
            bytes_start_with(bytes_of(set.data + len, set.len - len), bytes_of_text("tag"));
        if (may_end && is_cached(checker, *prefix, member))
            return true;
    }
    return false;
}

static void survey_members(Checker *checker, SetSurvey *survey, Bytes set, const ScanPage *page)
{
    g_autoptr(GString) key = g_string_new(NULL);
    survey->sets++;
    for (size_t i = 0; i < MIN(page->count, MOST_MEMBERS); i++) {
        Bytes member = page->names[i];
        survey->members++;
        if (survey->owner != NULL) {
            bool fits = member_owner_spell(survey->owner, set, member, key);
            if (fits && survey->fitting++ == 0)
                survey->example = g_bytes_new(key->str, key->len);
            if (is_cached(checker, bytes_of_block(survey->owner->prefix), member)) {
                survey->cached += fits;
                continue;
            }
        }
        if (survey->naming_set == NULL && find_prefix(checker, set, member, &survey->prefix))
            survey->naming_set = show(set);
    }
}

static void survey_key(Checker *checker, SetSurvey *survey, Bytes key)
{
    for (size_t node = 0; node < checker->connections->len; node++) {
        RedisConnection *connection = connection_for(checker, node, key);
        if (connection == NULL)
            continue;
        RedisScan scan = {.of = key, .kind = SCAN_OF_SET, .page_size = MOST_MEMBERS};
        g_autofree char *refusal = NULL;
        g_autofree ScanPage *page = redis_scan_page(connection, &scan, &refusal, NULL);
        if (page != NULL && page->count > 0)
            survey_members(checker, survey, key, page);
        else if (refusal != NULL && g_str_has_prefix(refusal, "WRONGTYPE "))
            survey->other_type = show(key);
        else if (refusal != NULL && strstr(refusal, "to run the") != NULL)
            survey->is_denied = true;
    }
}

static const char *prefix_setting(Bytes prefix)
{
    g_autofree char *quoted = config_quote(prefix);
    return report_text("member_prefix = %s;", quoted);
}

static void report_deleted_sets(Checker *checker, const CheckedMapping *checked,
                                const SetSurvey *survey)
{
    if (survey->naming_set != NULL) {
        const char *fix =
            report_text("add members = \"{*}\";%s%s", survey->prefix.len > 0 ? " " : "",
                        survey->prefix.len > 0 ? prefix_setting(survey->prefix) : "");
        report_add(checker->report, FINDING(LEVEL_WRONG, checked->subject, "tag-set", fix),
                   "%s is a set that names other keys; deleting it would leave those stale, and "
                   "break the application's own invalidation",
                   survey->naming_set);
    } else if (survey->is_denied) {
        report_add(checker->report,
                   FINDING(LEVEL_WARNING, checked->subject, "tag-set-unknown",
                           acl_fix(checker, "+sscan +zscan")),
                   "the ACL denies SSCAN or ZSCAN, so it is unknown whether its keys are sets that "
                   "name other keys");
    }
}

static void report_members(Checker *checker, const CheckedMapping *checked, const SetSurvey *survey)
{
    Report *report = checker->report;
    if (survey->other_type != NULL)
        report_add(report,
                   FINDING(survey->sets == 0 ? LEVEL_WRONG : LEVEL_WARNING, checked->subject,
                           "not-a-set", "map such keys without `members`"),
                   "%s is neither a set nor a sorted set, so nothing is deleted for it",
                   survey->other_type);
    if (survey->sets == 0)
        return;
    if (survey->cached == 0 && survey->naming_set != NULL) {
        report_add(report,
                   FINDING(LEVEL_WRONG, checked->subject, "member-prefix",
                           report_text("write %s", prefix_setting(survey->prefix))),
                   "the members of %s are keys under another prefix, which would stay stale",
                   survey->naming_set);
        return;
    }
    CheckFinding finding = FINDING(LEVEL_OK, checked->subject, "members");
    if (survey->cached == 0)
        finding = FINDING(LEVEL_WARNING, checked->subject, "no-members",
                          "unless those keys have expired, compare `members` and `member_prefix` "
                          "with the members of a set");
    report_add(report, finding,
               "%zu of %zu sampled members fit `members`, and %zu of those are keys in Redis",
               survey->fitting, survey->members, survey->cached);
}

static void check_mapping(Checker *checker, const CheckedMapping *checked)
{
    const Mapping *mapping = checked->mapping;
    g_autoptr(MemberOwner) owner =
        mapping->members != NULL
            ? member_owner_new(mapping->members, mapping->name, checker->config->mappings, NULL)
            : NULL;
    SetSurvey survey = {.owner = owner};
    for (size_t key = 0; key < mapping->key_count; key++) {
        const GPtrArray *keys = checked->cached[key];
        size_t enough = survey.sets + MOST_SETS;
        for (size_t i = 0; i < keys->len && survey.sets < enough; i++)
            survey_key(checker, &survey, bytes_of_block(keys->pdata[i]));
    }
    (owner != NULL ? report_members : report_deleted_sets)(checker, checked, &survey);
    if (survey.example != NULL)
        check_allowed(checker, checked, "UNLINK", mapping->members->key,
                      bytes_of_block(survey.example));
    g_clear_pointer(&survey.example, g_bytes_unref);
}

static void check_eviction(Checker *checker, const CheckedMapping *checked, size_t node)
{
    RedisConnection *connection = connection_at(checker, node);
    if (connection == NULL)
        return;
    static const char name[] = "maxmemory_policy:";
    g_autoptr(redisReply) info = redis_call(connection, NULL, "INFO memory");
    const char *policy = info != NULL && info->str != NULL ? strstr(info->str, name) : NULL;
    CheckFinding finding =
        FINDING(LEVEL_WARNING, checked->subject, "evicted-sets",
                "use a volatile-* policy, with a TTL on the keys that is shorter than the sets'");
    if (policy == NULL) {
        report_add(checker->report, finding,
                   "%s does not show its maxmemory-policy; under allkeys-* it may evict a set",
                   node_subject(checker, node));
        return;
    }
    policy += strlen(name);
    if (g_str_has_prefix(policy, "allkeys-"))
        report_add(checker->report, finding,
                   "%s has the maxmemory-policy %.*s, so it may evict a set; the keys that the set "
                   "named then stay stale, for the application too",
                   node_subject(checker, node), (int)strcspn(policy, "\r\n"), policy);
}

void check_sets(Checker *checker)
{
    for (size_t i = 0; i < checker->mapping_count; i++) {
        const CheckedMapping *checked = &checker->mappings[i];
        if (checked->mapping->field == NULL)
            check_mapping(checker, checked);
        for (size_t node = 0; checked->mapping->members != NULL && node < checker->connections->len;
             node++)
            check_eviction(checker, checked, node);
    }
}
