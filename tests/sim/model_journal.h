/* The journal's store, called the broker here: partitions, the tail's state, and each target's
 * tables. A call that returns false has failed, and if it was a write it may have taken effect, in
 * part. */
#pragma once

#include "cachetail/journal/letter.h"
#include "origin.pb-c.h"
#include "setup.h"

/* In place of a partition: the key-value tables. */
#define BROKER_TABLES MOST_PARTITIONS

/* `on_news` is told when cursors may have more to read. */
void broker_begin(void (*on_news)(void));

const char *broker_id(void);

/* Rises when it is lost or restored, which ends what any process of the target has open. */
unsigned broker_generation(void);

/* How long a request takes to arrive, or its answer. */
int64_t broker_latency(void);

/* Whether a read of this partition, or of the tables, succeeds. */
bool broker_answers(unsigned partition);

bool broker_append(PackedRecords *records);

/* For this target alone. */
bool broker_append_own(PackedRecords *records);
const Pb__Origin *broker_origin(void);

int64_t broker_first(unsigned partition);
int64_t broker_end(unsigned partition);

/* Whether cursors can read the partition. */
bool broker_is_up(unsigned partition);
Bytes broker_record(unsigned partition, int64_t offset);

void broker_release(unsigned partition, int64_t offset);

/* For each partition, the Position of the last record that has one. */
GPtrArray *broker_last_positions(void);

/* A NULL value removes the name. */
bool broker_put(const char *name, GBytes *value);

/* These three cannot fail: ask broker_answers() first. What they return is borrowed. */
GBytes *broker_get(const char *name);
void broker_get_all(const char *prefix, GHashTable *values);
GTree *broker_letters(void);

bool broker_change_letters(GTree *removals, GTree *puts);

/* ---- Faults ---- */

void broker_take_down(unsigned partition, int64_t duration);
void broker_make_flaky(int64_t duration);
void broker_make_slow(int64_t duration);

/* Retention drops a partition's oldest records, whether they are settled or not. */
void broker_drop_records(unsigned partition);

/* Everything is gone, and the journal has another id. */
void broker_lose_all(void);

/* The named target begins at the end, with empty tables. The tail must have begun. */
void broker_add_target(void);

/* The second puts back all that the first has found, under the same id. */
void broker_back_up(void);
void broker_restore(void);

void broker_heal(void);
