/* What `check` found. Its texts may hold row data and names: make them harmless before printing. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* From best to worst. */
typedef enum {
    LEVEL_OK,
    LEVEL_WARNING,
    LEVEL_FAILED, /* may pass later */
    LEVEL_WRONG,  /* cannot pass until some configuration is changed */
} Level;

typedef struct {
    Level level;
    const char *subject; /* "MySQL db:3306" */
    const char *code;    /* the kind of finding, for programs */
    const char *fix;     /* or NULL */
    /* Findings with the same subject, code and topic are one, as when shards share a fault. NULL
     * stands for the message. */
    const char *topic;
    const char *message;
    unsigned repeats; /* how many more were like it */
} CheckFinding;

/* How a key template fared on real rows. */
typedef struct {
    const char *mapping;
    const char *template;
    const char *example; /* a real row's key, printable; or NULL */
    size_t sampled;      /* keys that were looked up in Redis */
    size_t cached;
} KeyTrial;

typedef enum {
    COVERAGE_UNKNOWN,
    COVERAGE_EMPTY, /* there are no keys to judge by */
    COVERAGE_KNOWN,
} CoverageState;

typedef struct {
    GPtrArray *findings; /* those of one subject lie together */
    GArray *trials;      /* of KeyTrial */
    Level worst;
    CoverageState coverage;
    size_t uncovered; /* families of keys */
    GHashTable *seen;
    GHashTable *muted;
} Report;

Report *report_new(void);
void report_free(Report *report);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Report, report_free)

/* Copies the finding, and gives it its message. */
void report_add(Report *report, CheckFinding finding, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Leaves out the later findings of that subject and code. */
void report_mute(Report *report, const char *subject, const char *code);

/* An error's message has the fix in it. */
void report_error(Report *report, const char *subject, const char *code, const GError *error);

/* A text that lasts as long as the process. */
const char *report_text(const char *format, ...) G_GNUC_PRINTF(1, 2);
