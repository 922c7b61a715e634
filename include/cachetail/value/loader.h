/* From keys to their values, as MySQL has them now. A Loader belongs to one thread. It connects
 * when it has to, only ever reads, and gives up after load_timeout. A call takes up to LOAD_BATCH
 * keys. */
#pragma once

#include "cachetail/base/key_set.h"
#include "cachetail/mapping/content.h"
#include "cachetail/mysql/server.h"

/* The most keys that are loaded or filled at once. */
#define LOAD_BATCH 500
#define LOAD_VALUE_LIMIT ((size_t)4 << 20)

typedef enum {
    LOAD_FOUND,
    /* The load gives a value, but no row is known to spell the key this way, so no change might
     * ever invalidate it. It must not be cached. */
    LOAD_UNTRACKED,
    LOAD_NO_ROW,
    LOAD_FOREIGN,  /* no row could have this key, and MySQL was not asked */
    LOAD_UNFIT,    /* the rows make no value: `problem` says why */
    LOAD_DEFERRED, /* the other values took all the room or time: ask again */
} LoadState;

typedef struct {
    Bytes key;
    void *data; /* the caller's */
    /* Set by the loader. */
    LoadState state;
    Bytes value;         /* lasts until the next load. For FORMAT_HASH, see load_next_field(). */
    const char *problem; /* static */
} Load;

typedef struct Loader Loader;

/* `endpoint` is a replica, or NULL for the source. Both arguments must outlive the loader. */
Loader *loader_new(const Config *config, const Endpoint *endpoint);
void loader_free(Loader *loader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Loader, loader_free)

/* Gives each key LOAD_FOREIGN or LOAD_NO_ROW, by the columns' types alone. Here and below, the
 * mapping has a `content`, and one that does not suit its tables is an ERROR_CONFIG. */
bool loader_validate(Loader *loader, const Mapping *mapping, Load *loads, size_t count,
                     GError **error);

/* Reads in snapshots that begin after the call does. No key may come twice. At least one is not
 * LOAD_DEFERRED. */
bool loader_load(Loader *loader, const Mapping *mapping, Load *loads, size_t count, GError **error);

/* The tables' columns as they are now. It outlives the loader. */
typedef struct Plan Plan;
Plan *loader_take_plan(Loader *loader, const Mapping *mapping, GError **error);
void plan_free(Plan *plan);

/* Without asking MySQL: false for just the keys that a load would call LOAD_FOREIGN; and whether
 * rows could have such a key, but in more than one way. For one thread at a time. */
bool plan_accepts(const Plan *plan, Bytes key);
bool plan_key_is_ambiguous(const Plan *plan, Bytes key);

/* Has the next call read the mapping's columns again. */
void loader_forget(Loader *loader, const Mapping *mapping);

/* The most keys to load at once, so that load_rate is kept smoothly. */
size_t loader_batch(const Config *config);

/* Counts `count` keys against load_rate, and returns how long to wait before loading them. */
int64_t loader_reserve(const Config *config, size_t count);

/* Appends one Redis glob that all of the mapping's keys match, and perhaps others. */
bool loader_key_glob(Loader *loader, const Mapping *mapping, GString *glob, GError **error);

/* Has the server try the mapping's statements, on no rows. Unlike those of the calls above, its
 * error does not name the mapping. */
bool loader_check(Loader *loader, const Mapping *mapping, GError **error);

/* Takes the next column off a FORMAT_HASH value. A NULL column's text has NULL data. */
bool load_next_field(Bytes *value, Bytes *name, Bytes *text);
