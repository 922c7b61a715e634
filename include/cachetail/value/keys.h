/* A batch of different keys, copied, which can be found by their bytes. */
#pragma once

#include "cachetail/base/bytes.h"

/* The most keys that are loaded or filled at once. */
#define LOAD_BATCH 500
#define KEY_BATCH_BUCKETS 2048

/* Zeroed, it is empty. */
typedef struct {
    size_t count;
    /* Private. */
    GString *text;
    uint32_t ends[LOAD_BATCH + 1];
    uint16_t buckets[KEY_BATCH_BUCKETS]; /* a key's place plus one */
} KeyBatch;

/* Empties it, and keeps its memory. */
void key_batch_reset(KeyBatch *batch);
void key_batch_clear(KeyBatch *batch);

/* Returns the key's place, which is an old one if the batch has it. There must be room. */
size_t key_batch_add(KeyBatch *batch, Bytes key);

/* The key's place, or SIZE_MAX. */
size_t key_batch_find(const KeyBatch *batch, Bytes key);

/* It lasts until the next key is added. */
Bytes key_batch_at(const KeyBatch *batch, size_t place);

/* Spreads keys evenly in all 64 bits. Not to be stored. */
uint64_t key_hash(Bytes key);

/* A set of structs that start with their key as Bytes. `destroy` may be NULL. */
GHashTable *key_table_new(GDestroyNotify destroy);
