#include "../../src/target/core/terms.h"
#include "cachetail/target/stored.h"

typedef struct {
    const char *name;
    const char *old_identity, *old_watermark;
    const char *identity, *watermark;
    WatermarkVerdict verdict;
    bool is_new;
    int64_t repayments;
} Case;

#define SOUND                     \
    {                             \
        .kind = WATERMARK_HEALTHY \
    }
#define VANISHED                   \
    {                              \
        .kind = WATERMARK_VANISHED \
    }
#define FOREIGN                   \
    {                             \
        .kind = WATERMARK_FOREIGN \
    }
#define REWIND(keys, sweeps)                                                   \
    {                                                                          \
        .kind = WATERMARK_REWIND, .keys_from = (keys), .sweeps_from = (sweeps) \
    }

/* Term 8 had got as far as 60 when the present one began, and releases without terms to 100. */
static const Terms terms = {.present = 9, .count = 2, .earlier = {{8, 60, 2, 0}, {0, 100, 3, 0}}};

/* The node has acknowledged the records before 100. */
static const Case cases[] = {
    {"first-start", "", "", "A", "", SOUND, true, 0},
    {"first-start-on-a-used-redis", "", "", "A", "other 5 5 5 0", FOREIGN, true, 0},
    {"unknown-node", "", "", "A", "", VANISHED, false, 0},
    {"same-server-under-a-new-label", "", "", "A", "j 5 5 5 0", SOUND, true, 0},
    {"label-moved-to-a-known-server", "A", "", "B", "", SOUND, true, 0},
    {"unchanged", "A", "j 100 100 100 0", "A", "j 100 100 100 0", SOUND, false, 0},
    {"cannot-be-written", "A", "j 5 5 5 0", "A", "j 5 5 5 0", SOUND, false, 0},
    {"evicted", "A", "j 100 100 100 0", "A", "", SOUND, false, 0},
    {"denied", "A", "", "A", NULL, SOUND, false, 0},
    {"denied-and-restarted", "A", "", "B", NULL, VANISHED, false, 0},
    {"denied-with-info", "?1", "", "?2", NULL, SOUND, false, 0},
    {"vanished-without-info", "?1", "j 100 100 100 0", "?2", "", VANISHED, false, 0},
    {"restarted-empty", "A", "j 100 100 100 0", "B", "", VANISHED, false, 0},
    {"restarted-whole", "A", "j 100 100 100 0", "B", "j 100 100 100 0", SOUND, false, 0},
    {"old-snapshot", "A", "j 100 100 100 0", "B", "j 40 40 40 0", REWIND(40, 40), false, 0},
    {"old-data-loaded", "A", "j 100 100 100 0", "A", "j 40 40 40 0", REWIND(40, 40), false, 0},
    {"lost-since-last-written", "A", "j 90 90 90 0", "B", "j 90 90 90 0", REWIND(90, 90), false, 0},
    {"lost-a-sweep", "A", "j 100 100 100 0", "B", "j 100 7 100 0", REWIND(100, 7), false, 0},
    {"owes-a-replica", "A", "j 100 100 7 3", "B", "j 100 100 7 3", SOUND, false, 3},
    {"lost-a-repayment", "A", "j 100 100 7 3", "B", "j 100 100 7 3", REWIND(7, 7), false, 4},
    {"longer-id", "A", "", "A", "j2 100 100 100 0", FOREIGN, false, 0},
    {"too-few-numbers", "A", "", "A", "j 100 100", FOREIGN, false, 0},
    {"negative", "A", "", "A", "j -1 0 0 0", FOREIGN, false, 0},
    {"foreign-and-swept-for", "A", "other 1", "A", "other 1", SOUND, false, 0},
    {"from-a-later-release", "A", "", "B", "j 100 100 100 0 0 9 more", SOUND, false, 0},
    {"earlier-term", "A", "", "B", "j 500 500 500 0 0 8", REWIND(60, 60), false, 0},
    {"earlier-term-on-the-same-server", "A", "j 60 60 60 0 0 8", "A", "j 500 500 500 0 0 8", SOUND,
     false, 0},
    {"written-before-the-term-was-stored", "A", "j 90 90 90 0 0 8", "A", "j 90 90 90 0 0 8", SOUND,
     false, 0},
    {"old-data-loaded-before-the-term-was-stored", "A", "j 90 90 90 0 0 8", "A", "j 60 60 60 0 0 8",
     REWIND(60, 60), false, 0},
    {"term-that-a-restore-forgot", "A", "", "B", "j 500 500 500 0 0 7", FOREIGN, false, 0},
    {"term-of-the-other-owner", "A", "", "A", "j 100 100 100 0 0 7", SOUND, false, 0},
};

static void check(const void *data)
{
    const Case *c = data;
    WatermarkVerdict verdict =
        watermark_judge(&(WatermarkEvidence){.journal = "j",
                                             .terms = &terms,
                                             .resumed_end = NEVER,
                                             .repayments = c->repayments,
                                             .old_identity = c->old_identity,
                                             .old_watermark = c->old_watermark,
                                             .acknowledged = 100,
                                             .is_new = c->is_new,
                                             .identity = c->identity,
                                             .watermark = c->watermark});
    g_assert_cmpint(verdict.kind, ==, c->verdict.kind);
    if (verdict.kind == WATERMARK_REWIND) {
        g_assert_cmpint(verdict.keys_from, ==, c->verdict.keys_from);
        g_assert_cmpint(verdict.sweeps_from, ==, c->verdict.sweeps_from);
    }
}

static void migrated_watermark_vouches_only_for_a_known_server(void)
{
    WatermarkEvidence evidence = {.journal = "j",
                                  .terms = &terms,
                                  .resumed_end = NEVER,
                                  .old_identity = "A",
                                  .old_watermark = "j 100 100 100 0",
                                  .acknowledged = 100,
                                  .may_have_migrated = true,
                                  .identity = "B",
                                  .watermark = "j 100 100 100 0"};
    g_assert_cmpint(watermark_judge(&evidence).kind, ==, WATERMARK_VANISHED);
    evidence.is_new = true;
    g_assert_cmpint(watermark_judge(&evidence).kind, ==, WATERMARK_HEALTHY);
}

static void mark_without_a_watermark_is_inherited(void)
{
    WatermarkEvidence evidence = {.journal = "j",
                                  .terms = &terms,
                                  .resumed_end = NEVER,
                                  .old_identity = "",
                                  .old_watermark = "",
                                  .is_new = true,
                                  .has_inherited_mark = true,
                                  .identity = "A",
                                  .watermark = ""};
    g_assert_cmpint(watermark_judge(&evidence).kind, ==, WATERMARK_INHERITED);
    evidence.watermark = "j 0 0 0 0 0 9";
    g_assert_cmpint(watermark_judge(&evidence).kind, ==, WATERMARK_HEALTHY);
}

static void copies_are_judged_by_the_furthest_behind(void)
{
    char *now = "j 100 100 100 0 0 9";
    WatermarkEvidence evidence = {.journal = "j",
                                  .terms = &terms,
                                  .resumed_end = NEVER,
                                  .old_identity = "?1",
                                  .old_watermark = now,
                                  .acknowledged = 100,
                                  .identity = "?2",
                                  .watermark = now,
                                  .copies = (char *[]){"", "", "", NULL}};
    /* An earlier release has left none. */
    g_assert_cmpint(watermark_judge(&evidence).kind, ==, WATERMARK_HEALTHY);
    evidence.old_copies = (char *[]){now, now, now, NULL};
    evidence.copies = (char *[]){"j 70 30 70 0 0 9", now, "j 50 50 50 0 0 9", NULL};
    WatermarkVerdict verdict = watermark_judge(&evidence);
    g_assert_cmpint(verdict.kind, ==, WATERMARK_REWIND);
    g_assert_cmpint(verdict.keys_from, ==, 50);
    g_assert_cmpint(verdict.sweeps_from, ==, 30);
    evidence.copies = (char *[]){"j 70 30 70 0 0 9", "", "", NULL};
    g_assert_cmpint(watermark_judge(&evidence).kind, ==, WATERMARK_SHARD_LOST);
    evidence.copies = (char *[]){"", now, "", NULL};
    g_assert_cmpint(watermark_judge(&evidence).kind, ==, WATERMARK_SHARD_LOST);
    evidence.identity = evidence.old_identity;
    evidence.watermark = "";
    g_assert_cmpint(watermark_judge(&evidence).kind, ==, WATERMARK_HEALTHY);
}

static void each_of_32_shards_has_a_copy(void)
{
    for (unsigned i = 0; i < WATERMARK_COPIES; i++) {
        g_autofree char *key = progress_watermark_copy_key("cachetail/{7}/watermark/shop/eu/3", i);
        g_assert_true(g_pattern_match_simple("cachetail/{*}/copy/watermark/shop/eu/3", key));
        g_assert_cmpuint(slot_of(bytes_of_text(key)), ==, 240 + 513 * i);
        g_assert_cmpuint(slot_of(bytes_of_text(key)) / (SLOT_COUNT / 32), ==, i);
    }
}

/* It outlives the release that wrote it. */
static void format_is_fixed(void)
{
    g_autofree char *text = watermark_format("j", &(Watermark){4, 3, 2, INT64_MAX, 7, 8});
    g_assert_cmpstr(text, ==, "j 4 3 2 9223372036854775807 7 8");
    Watermark read;
    g_assert_true(watermark_parse(text, "j", &read));
    g_assert_cmpint(read.recovery_end, ==, 7);
    g_assert_cmpint(read.term, ==, 8);
    g_assert_true(watermark_parse("j 4 3 2 1", "j", &read));
    g_assert_cmpint(read.repayments, ==, 1);
    g_assert_cmpint(read.recovery_end, ==, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/watermark/format", format_is_fixed);
    g_test_add_func("/watermark/copies", copies_are_judged_by_the_furthest_behind);
    g_test_add_func("/watermark/copy-keys", each_of_32_shards_has_a_copy);
    g_test_add_func("/watermark/migrated", migrated_watermark_vouches_only_for_a_known_server);
    g_test_add_func("/watermark/inherited", mark_without_a_watermark_is_inherited);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/watermark/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], check);
    }
    return g_test_run();
}
