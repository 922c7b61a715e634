/* Protocol Buffers messages as bytes. */
#pragma once

#include <glib.h>
#include <protobuf-c/protobuf-c.h>

/* Its data is never NULL, even for a message of no bytes. */
GBytes *message_pack(const ProtobufCMessage *message);

void message_append(GString *out, const ProtobufCMessage *message);
