/* Makes and clears dead letters, and knows which there are. */
#pragma once

#include "record_pass.h"

void dead_letters_start(Target *target);
void dead_letters_free(Target *target);

/* A partition has begun to run, or has been dropped. */
void dead_letters_reset(Target *target, unsigned partition);

/* Stores what the pass means for the letters, if anything. It has one more part until then. */
void dead_letters_file(Target *target, RecordPass *pass);

/* False while so much waits to be stored that no more should be begun. */
bool dead_letters_have_room(const Target *target);

void dead_letters_tend(Target *target);

/* Whether the partition's letters have been read. */
bool dead_letters_are_known(const Target *target, unsigned partition);

/* Of the letters that are stored, and can be replayed. */
size_t dead_letters_count(const Target *target);

/* Copies of those, in an array that owns them. */
GPtrArray *dead_letters_list(const Target *target);

/* Adds `letters` to a packed pb.Progress. */
void dead_letters_save(const Target *target, unsigned partition, GString *progress);
