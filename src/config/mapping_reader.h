/* What the files that read one mapping share. */
#pragma once

#include "cachetail/mapping/content.h"
#include "settings.h"

/* The settings of one mapping that depend on no other. The rest are read later, in order. */
typedef struct {
    char *name;
    char *database;
    char **watch;
    char **spare;
    bool optional;
    bool populate;
    bool primary_after_write;
    Content content;
} MappingDraft;

typedef bool SetText(Mapping *mapping, const char *text, GError **error);

/* ---- mappings.c ---- */

/* Unlike other texts, SQL may have several lines. */
void read_sql(SettingValue value, SetText *set, Mapping *mapping);

/* A problem, if the group has the setting. `why` follows its name. */
void forbid(SettingValue group, const char *name, const char *why);

/* ---- mapping_values.c ---- */

void read_content(SettingValue group, const MappingDraft *draft, Mapping *mapping);

/* After content_link(). */
void check_action(SettingValue group, const Mapping *mapping, bool has_redis_all);
