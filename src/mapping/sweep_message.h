/* What shapes and sweeps share, as messages. */
#pragma once

#include "record.pb-c.h"

#include <glib.h>

/* Free it with protobuf_c_message_free_unpacked(). */
void *message_copy(const ProtobufCMessage *message);

/* For people, and safe to print. */
void message_describe_shape(GString *out, const Pb__Shape *shape);
