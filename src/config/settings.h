/* Every setting, and the types that they have. */
#pragma once

#include "cachetail/mapping/content.h"
#include "reader.h"

/* For a Config. */
extern const Setting file_settings[];

/* The settings of one mapping that depend on others, to be built in order. */
typedef struct {
    char *name;
    const SettingNode *table;
    const SettingNode *key;
    const SettingNode *field;
    const SettingNode *when;
    const SettingNode *keys_from;
    char **watch;
    char **spare;
    char **fields;
    const SettingNode *where;
    const SettingNode *load;
    const SettingNode *format;
    const SettingNode *action;
    const SettingNode *ttl_jitter;
    int64_t ttl;
    int64_t grace;
    int64_t missing_ttl;
    int64_t audit_every;
    bool populate;
    bool bloom;
    bool primary_after_write;
} MappingDraft;

extern const Setting mapping_settings[];
const Setting *mapping_setting(const char *name);

/* Takes the draft's `fields`. The mapping has its keys already. */
void read_content(ConfigReader *reader, const SettingNode *group, MappingDraft *draft,
                  Mapping *mapping);

/* After content_link(). */
void check_action(ConfigReader *reader, const SettingNode *group, const Mapping *mapping);

/* Each type, and what it stores. */
ReadValue read_text;           /* char *: one line, not empty */
ReadValue read_name;           /* char *: letters, digits, and . _ - */
ReadValue read_path;           /* char *: absolute */
ReadValue read_readable_path;  /* char *: absolute, perhaps of a credential */
ReadValue read_password;       /* char *: NULL if empty */
ReadValue read_password_file;  /* char *: what the file holds */
ReadValue read_texts;          /* char ** */
ReadValue read_properties;     /* char **: each "name=value" */
ReadValue read_bool;           /* bool */
ReadValue read_unsigned;       /* unsigned */
ReadValue read_integer;        /* int64_t */
ReadValue read_duration;       /* int64_t: may be "never" if `most` is NEVER */
ReadValue read_group;          /* the struct of its members */
ReadValue read_tls;            /* TlsConfig */
ReadValue read_node;           /* const SettingNode * */
ReadValue read_port;           /* nothing: the addresses beside it look it up */
ReadValue read_host;           /* Endpoints: just one */
ReadValue read_listen;         /* Endpoints: just one, and no Unix socket */
ReadValue read_endpoints;      /* Endpoints */
ReadValue read_ring;           /* Endpoints, with weights and aliases */
ReadValue read_brokers;        /* char *: divided by commas */
ReadValue read_table_patterns; /* GPtrArray * of TablePattern */
ReadValue read_mappings;       /* GPtrArray * of Mapping */

/* One line of UTF-8 that is not empty; or NULL, after reporting why. */
const char *value_text(ConfigReader *reader, const Setting *setting, const SettingNode *node);

/* False, after reporting why, if it is no whole number in the setting's range. */
bool value_integer(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                   int64_t *number);

/* False, after reporting why, if a list is shorter than `least`, or too long. */
bool value_check_count(ConfigReader *reader, const Setting *setting, const SettingNode *node);

void endpoints_clear(Endpoints *endpoints);

/* The whole of a file or pipe, up to `limit` bytes. The error names the cause, and not the file. */
GString *file_read(const char *path, size_t limit, GError **error);

/* The steps of config_load(). */
char *file_choose(const char *path);
bool file_parse(const char *path, config_t *parsed, GError **error);
bool file_read_settings(Config *config, const Setting *settings, const SettingNode *root,
                        GError **error);

/* What no single setting shows: those that exclude or need one another. */
void rules_apply(ConfigReader *reader, const SettingNode *root, Config *config);
