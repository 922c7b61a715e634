/* Makes and clears dead letters, and knows which there are. */
#pragma once

#include "work.h"

/* Something that could not be done for a record. */
typedef struct {
    /* What the letters for it have in common. For keys, `node`, `from` and `to` are those of the
     * range that takes their place past the cap; with no node, that is their mapping's. */
    Letter *letter;
    KeyMask *keys; /* for LETTER_KEY */
} Failure;

/* How a record has fared, once every node has answered or been given up on. */
typedef struct {
    Work *work;               /* has one more part until the letters are durable */
    const Pb__Record *record; /* or NULL */
    int64_t offset;
    size_t weight;
    Pass pass;
    bool has_skipped_node; /* which will get the record from a reread */
    GArray *failures;      /* of Failure, or NULL */
} Filing;

void dead_letters_start(Target *target);
void dead_letters_free(Target *target);

/* A partition has begun to run, or has been dropped. */
void dead_letters_reset(Target *target, unsigned partition);

/* Stores what the record means for the letters, if anything. The filing must stay until then. */
void dead_letters_file(Target *target, Filing *filing);

/* False while so much waits to be stored that no more should be begun. */
bool dead_letters_have_room(const Target *target);

void dead_letters_tend(Target *target);

/* Whether the partition's letters have been read. */
bool dead_letters_are_known(const Target *target, unsigned partition);

/* Of the letters that are stored, and can be replayed. */
size_t dead_letters_count(const Target *target);

/* Copies of the letters that can be replayed, in an array that owns them. */
GPtrArray *dead_letters_list(const Target *target);

/* Adds `letters` to a packed pb.Progress. */
void dead_letters_save(const Target *target, unsigned partition, GString *progress);
