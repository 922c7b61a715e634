#include "cachetail/base/message.h"

GBytes *message_pack(const ProtobufCMessage *message)
{
    uint8_t *packed = g_malloc(protobuf_c_message_get_packed_size(message) + 1);
    return g_bytes_new_take(packed, protobuf_c_message_pack(message, packed));
}

void message_append(GString *out, const ProtobufCMessage *message)
{
    size_t start = out->len;
    g_string_set_size(out, start + protobuf_c_message_get_packed_size(message));
    protobuf_c_message_pack(message, (uint8_t *)out->str + start);
}

void *message_copy(const ProtobufCMessage *message)
{
    g_autoptr(GBytes) packed = message_pack(message);
    return protobuf_c_message_unpack(message->descriptor, NULL, g_bytes_get_size(packed),
                                     g_bytes_get_data(packed, NULL));
}

bool messages_equal(const ProtobufCMessage *a, const ProtobufCMessage *b)
{
    if (a == NULL || b == NULL)
        return a == b;
    g_autoptr(GBytes) first = message_pack(a), second = message_pack(b);
    return g_bytes_equal(first, second);
}
