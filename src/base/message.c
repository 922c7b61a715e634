#include "cachetail/base/message.h"

GBytes *message_pack(const ProtobufCMessage *message)
{
    uint8_t *packed = g_malloc(protobuf_c_message_get_packed_size(message) + 1);
    return g_bytes_new_take(packed, protobuf_c_message_pack(message, packed));
}
