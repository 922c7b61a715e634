/* The file as a tree. Its syntax is libconfig's, but that library drops or changes some input
 * silently, and calls the rest "syntax error". */
#pragma once

#include "cachetail/base/bytes.h"

typedef enum {
    SETTING_GROUP,
    SETTING_LIST,
    SETTING_TEXT,
    SETTING_INTEGER,
    SETTING_FRACTION,
    SETTING_BOOL,
} SettingKind;

typedef struct SettingNode {
    SettingKind kind;
    char *name;       /* NULL for the root, and for an item of a list */
    char *text;       /* a text, a number in decimal, or "true" or "false"; otherwise "" */
    GPtrArray *items; /* the SettingNodes of a group or a list */
    struct SettingNode *parent;
    unsigned line;

    /* For reader.h. */
    struct ConfigReader *reader;
    const struct Setting *setting;
    const char *context; /* what messages about it and its members start with */
} SettingNode;

/* `parent`, which may be NULL, owns the result. */
SettingNode *node_new(SettingNode *parent, SettingKind kind, const char *name, const char *text);
void node_free(SettingNode *node);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SettingNode, node_free)

/* Ignores case. NULL if there is none, or if `group` is NULL or no group. */
SettingNode *node_member(const SettingNode *group, const char *name);

/* NULL on failure, with the line in *line. An error never quotes a value: it may be a secret. */
SettingNode *syntax_parse(Bytes text, unsigned *line, GError **error);
