/* Keeps an index on each node for each template that has {*} or other spellings: it has the node
 * report its writes, scans it once, and starts again whenever a report may have been missed.
 * Templates are numbered as in target->filings. docs/internals/index.md gives the reasons. */
#pragma once

#include "key_index.h"
#include "nodes.h"

typedef enum {
    INDEX_WHOLE,
    INDEX_COMING,   /* it is being built */
    INDEX_UNSTEADY, /* it cannot be had just now */
    INDEX_NONE,     /* nor until something is changed */
} IndexState;

void indexes_start(Target *target);
void indexes_free(Target *target);

/* The template's keys have other spellings under this folding. */
void indexes_learn(Target *target, size_t template, Folding folding);
void indexes_learn_from(Target *target, const Pb__Sweep *sweep);

/* Whether this process keeps an index of the template, if it can. */
bool indexes_want(const Target *target, size_t template);

/* The node may be the one that stands in where keys have none. */
IndexState indexes_state(const Target *target, const Node *node, size_t template);

/* Moments are numbered as they come. This one is new. */
uint64_t indexes_moment(Target *target);

/* Asks the node for all that it has yet to report. A thorough answer proves that nothing was
 * missed; any other is quicker. */
void indexes_ask(Node *node, bool is_thorough);

/* Whether such an answer has come to a question since that moment, or none will. */
bool indexes_have_answer(const Node *node, bool is_thorough, uint64_t moment);

/* As it is, whole or not; or NULL. */
const KeyIndex *indexes_get(const Node *node, size_t template);

/* Whether the index is whole, and has been since before that moment. */
bool indexes_were_whole(const Target *target, const Node *node, size_t template, uint64_t moment);

/* For a node that is retired. */
void indexes_abandon(Target *target, Node *node);

void indexes_tend(Target *target);

/* Adds `indexes` to a packed pb.Progress. */
void indexes_save(const Target *target, GString *progress);

void indexes_measure(const Target *target, int64_t gauges[GAUGE_COUNT]);
