/* The built-in files of schemas/presets. They are trusted, and the tests load each of them. */
#pragma once

#include "reader.h"

/* Parses it into `file`, and returns its root. NULL if there is no such preset. */
const SettingNode *preset_open(const char *name, config_t *file);

/* The text of a member, which the group owns; or NULL. */
const char *preset_text(const SettingNode *group, const char *name);

/* From each of the preset's settings to its text: the one in `entry`, which may be NULL, or else
 * the default. The table owns its values. */
GHashTable *preset_values(const SettingNode *preset, const SettingNode *entry);

/* Replaces each ${NAME} by that member of `variant`, which may be NULL, or else by that value,
 * which is quoted so as to be plain text in the mapping's setting `place`. The caller frees it. */
char *preset_fill(const char *text, const char *place, const SettingNode *variant,
                  GHashTable *values);

/* A new list in `out`, of the mappings that an entry of `mappings` stands for, each on the entry's
 * line. NULL after reporting what is wrong with the entry. *name is what they are named after. */
const SettingNode *preset_expand(SettingValue entry, config_t *out, const char **name);
