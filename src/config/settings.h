/* Every setting of the file. */
#pragma once

#include "reader.h"

/* For a Config. */
extern const Setting file_settings[];

/* The `mappings` list, which is stored as a GPtrArray * of Mapping, and the settings of each. */
ReadValue read_mappings;
extern const Setting mapping_settings[];

/* The Mappings of a text that could stand in that list, or NULL if it has a problem. */
GPtrArray *mappings_parse(const char *entries);

/* `settings` is file_settings, or some of them. */
bool settings_read(Config *config, const Setting *settings, const SettingNode *root,
                   GError **error);

/* The whole of a file or pipe, up to `limit` bytes. The error names the cause, and not the file. */
GString *file_read(const char *path, size_t limit, GError **error);

/* The types that are lists of addresses. */
ReadValue read_endpoints;
ReadValue read_replicas;
