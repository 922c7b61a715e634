/* Protocol Buffers messages as bytes. */
#pragma once

#include <glib.h>
#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

/* Its data is never NULL, even for a message of no bytes. */
GBytes *message_pack(const ProtobufCMessage *message);

void message_append(GString *out, const ProtobufCMessage *message);

/* Free it as an unpacked message. */
void *message_copy(const ProtobufCMessage *message);

/* Whether they pack alike. Either may be NULL. */
bool messages_equal(const ProtobufCMessage *a, const ProtobufCMessage *b);
