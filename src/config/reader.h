/* Reads a group of settings into a struct, as a table of them directs, and gathers the problems. */
#pragma once

#include "cachetail/config/config.h"

#include <libconfig.h>

typedef config_setting_t SettingNode;

typedef struct {
    const char *path;
    const char *context; /* what messages start with, such as `mapping "user": ` */
    GPtrArray *problems;
    size_t problem_count; /* those past the limit are only counted */
} ConfigReader;

typedef struct Setting Setting;

/* A setting's type. It stores the node's value at `target`, or reports a problem. */
typedef void ReadValue(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                       void *target);

/* A table of them ends with one that has no name. */
struct Setting {
    const char *name;
    ReadValue *type;
    size_t offset;
    const char *description;
    const char *fallback; /* the default, as it would be written in the file */
    bool required;
    bool secret; /* its value appears in no message */
    int64_t least;
    int64_t most;
    const Setting *members; /* of a group */
};

void reader_init(ConfigReader *reader, const char *path);

/* False if there were problems, which the error then lists by line. */
bool reader_finish(ConfigReader *reader, GError **error);

void reader_problem(ConfigReader *reader, const SettingNode *node, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* A problem with a setting's value, after its name and, unless it is secret, a short text's value.
 */
void reader_refuse(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                   const char *format, ...) G_GNUC_PRINTF(4, 5);

/* "Expected ..., found ..." */
void reader_expected(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                     const char *wanted);

/* Reports unknown and missing settings, and fills in defaults. `group` may be NULL, for all
 * defaults. */
void reader_read_group(ConfigReader *reader, const Setting *settings, const SettingNode *group,
                       void *target);

/* Ignores case. NULL if there is none, or if `group` is NULL or no group. */
const SettingNode *node_member(const SettingNode *group, const char *name);
const char *node_name(const SettingNode *node);

/* A value that is no list counts as a list of itself. */
unsigned node_count(const SettingNode *node);
const SettingNode *node_item(const SettingNode *node, unsigned index);
