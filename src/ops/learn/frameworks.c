/* Applications whose keys are known beforehand, and the families that their entries account for. */
#include "../coverage/claims.h"
#include "cachetail/config/preset.h"
#include "cachetail/config/starter.h"
#include "cachetail/mapping/glob.h"
#include "learner.h"

#define KEYS_SHOWN 5000 /* to the presets, for their prefixes */
#define KEYS_TRIED 50   /* of each family */

static bool exists(Bytes key, void *cache)
{
    g_autoptr(GPtrArray) replies = cache_reader_ask(cache, "EXISTS %b", &key, 1, NULL);
    return replies != NULL && replies->pdata[0] != NULL &&
           ((redisReply *)replies->pdata[0])->integer > 0;
}

static void add_presets(Learner *learner)
{
    const KeySet *strays = &learner->coverage->strays;
    g_autoptr(GPtrArray) sample = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    for (size_t i = 0; i < strays->count; i += 1 + strays->count / KEYS_SHOWN) {
        Bytes key = key_set_at(strays, i);
        g_ptr_array_add(sample, g_bytes_new_static(key.data, key.len));
    }
    g_autoptr(GPtrArray) found =
        presets_recognise(learner->setup->tables, sample, exists, learner->setup->cache);
    for (unsigned i = 0; i < found->len; i++) {
        const RecognisedPreset *preset = found->pdata[i];
        const char *evidence = learner->setup->may_show_keys
                                   ? preset->evidence
                                   : "MySQL has this application's tables, and Redis its keys";
        learner_propose(learner, g_strdup(preset->entry), g_strdup(evidence),
                        preset->is_sure ? NULL : g_strdup("another database has the same tables"));
    }
}

static bool is_listed(const GPtrArray *globs, Bytes key)
{
    for (unsigned i = 0; i < globs->len; i++)
        if (glob_match(bytes_of_text(globs->pdata[i]), key))
            return true;
    return false;
}

/* Entry number N is on line N + 1 of `known`. */
static void account_for(Learner *learner, size_t line, const Config *known, const KeyClaims *claims)
{
    const GArray *keys = ((const CoverageLine *)learner->coverage->lines->pdata[line])->examples;
    size_t count = MIN(keys->len, KEYS_TRIED), accounted = 0;
    for (size_t i = 0; i < count; i++) {
        Bytes key = g_array_index(keys, Bytes, i);
        const KeyClaim *claim = key_claims_find(claims, key);
        if (claim != NULL)
            learner_attach(learner, line,
                           learner->learning->proposals->pdata[claim->mapping->line - 1]);
        accounted += claim != NULL || is_listed(known->unmapped, key) ||
                     is_listed(learner->learning->unmapped, key);
    }
    Lesson *lesson = learner_lesson(learner, line);
    lesson->is_settled = accounted == count;
    if (lesson->is_settled && lesson->proposals->len == 0)
        lesson->remark = "its framework needs no mapping for it";
}

bool learn_frameworks(Learner *learner, GError **error)
{
    add_presets(learner);
    if (!learn_cacheops(learner, error))
        return false;
    const GPtrArray *proposals = learner->learning->proposals;
    g_autoptr(GString) entries = g_string_new(NULL);
    for (unsigned i = 0; i < proposals->len; i++)
        g_string_append_printf(entries, "%s,\n", ((const Proposal *)proposals->pdata[i])->entry);
    g_autoptr(Config) known = proposals->len > 0 ? config_of_mappings(entries->str) : NULL;
    if (known == NULL)
        return true;
    g_autoptr(KeyClaims) claims =
        key_claims_read(known, learner->setup->source, NULL, learner->setup->tables, error);
    for (size_t i = 0; claims != NULL && i < learner->coverage->uncovered; i++)
        account_for(learner, i, known, claims);
    return claims != NULL;
}
