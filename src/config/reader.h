/* Reads a group of settings into a struct, as a table of them directs, and gathers the problems. */
#pragma once

#include "cachetail/config/config.h"
#include "cachetail/mapping/table_pattern.h"

#include <libconfig.h>

typedef config_setting_t SettingNode;
typedef struct Setting Setting;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(config_t, config_destroy)

typedef struct {
    Config *config;
    const Setting *root_settings;
    char context[160];    /* what messages start with, such as `mapping "user": ` */
    GSList *problems;     /* the latest first */
    size_t problem_count; /* those past the limit are only counted */
} ConfigReader;

/* What the file gives for a setting, or one item of that. */
typedef struct {
    ConfigReader *reader;
    const Setting *setting;
    const SettingNode *node;
} SettingValue;

/* A setting's type. It stores the value at `target`, or reports a problem. */
typedef void ReadValue(SettingValue value, void *target);

/* A table of them ends with one that has no name. */
struct Setting {
    const char *name;
    ReadValue *type; /* NULL for one that is read after its group */
    size_t offset;
    const char *description;
    const char *fallback; /* the default, as it would be written in the file */
    bool required;
    bool secret; /* its value appears in no message */
    int64_t least;
    int64_t most;
    const Setting *members; /* of a group */
};

/* The plain types, and what each stores. */
ReadValue read_text;     /* char *: one line, not empty */
ReadValue read_name;     /* char *: letters, digits, and . _ - */
ReadValue read_texts;    /* char **, for g_strfreev() */
ReadValue read_bool;     /* bool */
ReadValue read_unsigned; /* unsigned */
ReadValue read_integer;  /* int64_t */
ReadValue read_duration; /* int64_t: may be "never" if `most` is NEVER */
ReadValue read_group;    /* the struct of its members */

/* False if there were problems, which the error then lists by line. */
bool reader_finish(ConfigReader *reader, GError **error);

/* Reports unknown and missing settings, and fills in defaults. `group` may be NULL, for all
 * defaults. */
void reader_read_group(ConfigReader *reader, const Setting *settings, const SettingNode *group,
                       void *target);

/* Returns `memory`, which may be NULL, and has config_free() free it. */
void *reader_keep(ConfigReader *reader, void *memory);

void reader_problem(ConfigReader *reader, const SettingNode *node, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* A problem with a value, after its setting's name and, if it is short and no secret, its text. */
void value_refuse(SettingValue value, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* "Found ...; expected ..." */
void value_expected(SettingValue value, const char *wanted);

/* These two give NULL if there is no node, or after reporting why it is no such value. A text is
 * one line of UTF-8 that is not empty. */
const char *value_text(SettingValue value);
TablePattern *value_table_pattern(SettingValue value);

/* False, after reporting why, if a list is shorter than `least`, or too long. */
bool value_check_count(SettingValue value);
SettingValue value_item(SettingValue list, unsigned index);

/* Its node is NULL if the group lacks it. */
SettingValue value_member(SettingValue group, const char *name);

/* Whether the group has an unknown setting that was probably meant to be this one. That is reported
 * once, and not as missing too. */
bool node_misspells(const SettingNode *group, const Setting *settings, const char *name);

/* Ignores case. NULL if there is none, or if `group` is NULL or no group. */
const SettingNode *node_member(const SettingNode *group, const char *name);
const char *node_name(const SettingNode *node);

/* A text as it is, a number in decimal, "true" or "false"; otherwise "". The caller frees it. */
char *node_text(const SettingNode *node);

/* A value that is no list counts as a list of itself. */
unsigned node_count(const SettingNode *node);
const SettingNode *node_item(const SettingNode *node, unsigned index);
