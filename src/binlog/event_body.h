/* What follows an event's header, by type. */
#pragma once

#include "cachetail/binlog/event.h"

enum {
    EVENT_HEADER_SIZE = 19,
    EVENT_SIZE_OFFSET = 9,
    EVENT_FLAGS_OFFSET = 17,
    GTID_TAG_LIMIT = 32,
    XID_PART_LIMIT = 64,
};

typedef struct {
    bool mariadb;
    GString *inflated;
    char tag[GTID_TAG_LIMIT + 1];
    char xid[4 * (size_t)XID_PART_LIMIT + sizeof "X'',X'',4294967295"];
} BodyContext;

/* Sets the kind and the union of `event`, whose header is filled in. They point into `body` and
 * `context`. False if the body is malformed. */
bool event_body_read(BodyContext *context, Bytes body, Event *event);
