/* Presets: the files of schemas/presets, which are built in. docs/presets.md has their format. */
#pragma once

#include "cachetail/base/bytes.h"

/* NULL-terminated. Free it with g_strfreev(). */
char **preset_names(void);

/* An application that has a preset. */
typedef struct {
    char *entry;         /* for `mappings`: { preset = "wordpress"; database = "wp"; ... } */
    char *evidence;      /* one printable line. It names a key that the entry maps. */
    bool is_sure;        /* false if the tables of another have as good a claim to that key */
    GPtrArray *mappings; /* of Mapping: what the entry stands for */
} RecognisedPreset;

typedef bool KeyProbe(Bytes key, void *data);

/* The applications whose tables are among `tables`, which are TableNames, and whose keys are in
 * Redis. `sample` has GBytes: some keys of Redis, which suggest prefixes. `exists` is then asked
 * for a few keys for each application. The array owns its RecognisedPresets. */
GPtrArray *presets_recognise(const GPtrArray *tables, const GPtrArray *sample, KeyProbe *exists,
                             void *data);
