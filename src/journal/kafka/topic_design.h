/* The settings of a topic that cachetail creates, and how they give way to a cluster's limits. */
#pragma once

#include "kafka.h"

#define TOPIC_SETTINGS 7

typedef struct {
    const char *name;
    TopicKind kind;
    int partitions;
    int copies;                         /* -1: the cluster's default */
    const char *values[TOPIC_SETTINGS]; /* private; NULL: the cluster's default */
} TopicDesign;

const char *topic_cleanup_policy(TopicKind kind);
unsigned topic_wanted_copies(unsigned brokers);

/* What is best, where nothing is forbidden. `partitions` is for a topic of records. */
TopicDesign topic_design(const char *name, TopicKind kind, unsigned partitions, unsigned brokers);

rd_kafka_NewTopic_t *topic_design_build(const TopicDesign *design);

/* What the cluster would answer, if it were asked to create that. */
typedef rd_kafka_resp_err_t TryDesign(const TopicDesign *design, void *data);

/* If the cluster refuses the design, changes it to the best that it takes, and returns the changes
 * as text, which the caller frees. NULL if it is left as it was. */
char *topic_design_fit(TopicDesign *design, TryDesign *ask, void *data);
