#include "cachetail/mapping/members.h"

#include "cachetail/base/error.h"
#include "cachetail/base/message.h"
#include "form.h"
#include "spares.h"

bool mapping_set_members(Mapping *mapping, const char *template, const char *prefix, GError **error)
{
    g_autoptr(Template) member = template_parse(template, TEMPLATE_FIELD, MAX_CAPTURES, error);
    if (member == NULL)
        return false;
    for (const Segment *at = member->segments; at < member->segments + member->count; at++)
        if (at->kind != SEGMENT_LITERAL && at->kind != SEGMENT_WILDCARD)
            return error_config(error,
                                "it takes only text and {*}, such as \"page:{*}\"; the row's "
                                "columns go in \"key\", which names the set");
    Bytes start = bytes_of_text(prefix != NULL ? prefix : "");
    Pb__Members *members = mapping->members = g_new(Pb__Members, 1);
    pb__members__init(members);
    members->prefix = binary_copy(start);
    members->key = shape_message_new();
    shape_message_add_literal(members->key, start);
    for (const Segment *at = member->segments; at < member->segments + member->count; at++) {
        if (at->kind == SEGMENT_LITERAL)
            shape_message_add_literal(members->key, bytes_of_string(at->literal));
        else
            shape_message_add(members->key, form_new(PB__PART__KIND__ANY));
    }
    shape_message_set_spare(members->key, mapping->spare);
    return true;
}

Pb__Members *members_copy(const Pb__Members *members)
{
    return members != NULL ? message_copy(&members->base) : NULL;
}

void members_free(Pb__Members *members)
{
    pb__members__free_unpacked(members, NULL);
}

bool members_equal(const Pb__Members *a, const Pb__Members *b)
{
    return messages_equal((const ProtobufCMessage *)a, (const ProtobufCMessage *)b);
}

MemberOwner *member_owner_new(const Pb__Members *members, const char *mapping,
                              const GPtrArray *mappings, GError **error)
{
    if (members->base.n_unknown_fields > 0) {
        error_fail(error, "its `members` are from a later release; upgrade");
        return NULL;
    }
    Shape *keys = shape_compile(members->key, error);
    if (keys == NULL)
        return NULL;
    MemberOwner *owner = g_new(MemberOwner, 1);
    *owner = (MemberOwner){keys, g_bytes_new(members->prefix.data, members->prefix.len),
                           spares_gather(members->key, mapping, mappings)};
    return owner;
}

void member_owner_free(MemberOwner *owner)
{
    if (owner == NULL)
        return;
    shape_free(owner->keys);
    g_bytes_unref(owner->prefix);
    g_ptr_array_unref(owner->spares);
    g_free(owner);
}

bool member_owner_owns(const MemberOwner *owner, Bytes key)
{
    return shape_fits(owner->keys, key) && !spares_hold(owner->spares, key);
}

bool member_owner_spell(const MemberOwner *owner, Bytes set, Bytes member, GString *key)
{
    bytes_append(g_string_truncate(key, 0), bytes_of_block(owner->prefix));
    bytes_append(key, member);
    return !bytes_equal(bytes_of_string(key), set) &&
           member_owner_owns(owner, bytes_of_string(key));
}
