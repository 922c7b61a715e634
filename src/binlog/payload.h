/* MySQL's compressed transaction, unpacked one event at a time, so that its size does not matter.
 */
#pragma once

#include "cursor.h"

#include <zstd.h>

typedef struct {
    ZSTD_DCtx *zstd; /* made when first needed */
    bool compressed;
    ZSTD_inBuffer input;
    uint64_t left; /* bytes of events not yet given */
} Payload;

/* Reads the body of a payload event, which must stay. False if it is corrupt or empty. */
bool payload_start(Payload *payload, Bytes body);

/* While `left` is not 0: puts the next event in `buffer`, or fails and gives up the rest. */
bool payload_next(Payload *payload, GString *buffer);

void payload_clear(Payload *payload);
