#include "cachetail/mapping/content.h"

#include "cachetail/base/error.h"
#include "cachetail/sql/names.h"
#include "segment.h"

#define WHERE_PREFIX "SELECT 1 WHERE "

void content_free(Content *content)
{
    if (!content)
        return;
    g_strfreev(content->fields);
    user_statement_free(content->where_select);
    user_statement_free(content->load);
    g_free(content);
}

bool content_set_where(Mapping *mapping, const char *condition, GError **error)
{
    g_autofree char *text = g_strconcat(WHERE_PREFIX, condition, NULL);
    g_autoptr(UserStatement) select = user_statement_parse(text, error);
    if (!select)
        return false;
    if (select->count > 0)
        return error_config(error, "it takes no placeholder; write the column's name bare");
    if (strlen(select->sql[0]) <= strlen(WHERE_PREFIX))
        return error_config(error, "it is empty; write a condition such as deleted_at IS NULL");
    mapping->content->where = select->sql[0] + strlen(WHERE_PREFIX);
    mapping->content->where_select = g_steal_pointer(&select);
    return true;
}

const UserStatement *content_statement(const Content *content)
{
    return content->load ? content->load : content->where_select;
}

bool content_set_load(Mapping *mapping, const char *select, GError **error)
{
    g_autoptr(UserStatement) load = user_statement_parse(select, error);
    if (!load)
        return false;
    for (size_t i = 0; i < load->count; i++) {
        int input = mapping_find_input(mapping, load->columns[i]);
        for (size_t key = 0; key < mapping->key_count; key++)
            if (input < 0 || !template_uses(mapping->keys[key], (size_t)input))
                return error_config(error, "{%s} is no part of the key \"%s\"; use only its parts",
                                    load->columns[i], mapping->keys[key]->text);
        load->inputs[i] = (size_t)input;
    }
    mapping->content->load = g_steal_pointer(&load);
    return true;
}

static const char *find_loss(const Segment *segment)
{
    if (!segment_has_column(segment))
        return segment->kind == SEGMENT_WILDCARD ? "{*}" : NULL;
    for (size_t i = 0; i < segment->filter_count; i++) {
        FilterKind kind = segment->filters[i].kind;
        if (filter_digest_length(kind) > 0 || kind == FILTER_DATE || kind == FILTER_REPLACE ||
            kind == FILTER_BOOL)
            return filter_name(kind);
    }
    return NULL;
}

bool content_check_keys(const Mapping *mapping, GError **error)
{
    for (size_t key = 0; key < mapping->key_count; key++) {
        const Template *template = mapping->keys[key];
        for (size_t i = 0; i < template->count; i++) {
            const char *loss = find_loss(&template->segments[i]);
            if (loss)
                return error_config(error,
                                    "with %s, the key \"%s\" cannot be turned back into its parts, "
                                    "so it cannot have a value; give it a mapping without one",
                                    loss, template->text);
        }
    }
    return true;
}

bool content_same_key(const Template *a, const Template *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++) {
        const Segment *left = &a->segments[i], *right = &b->segments[i];
        bool is_literal = left->kind == SEGMENT_LITERAL;
        if (is_literal != (right->kind == SEGMENT_LITERAL) ||
            (is_literal && !g_string_equal(left->literal, right->literal)))
            return false;
    }
    return true;
}

bool mappings_share_a_key(const Mapping *a, const Mapping *b)
{
    for (size_t i = 0; i < a->key_count; i++)
        for (size_t j = 0; j < b->key_count; j++)
            if (content_same_key(a->keys[i], b->keys[j]))
                return true;
    return false;
}

void content_link(GPtrArray *mappings)
{
    for (size_t i = 0; i < mappings->len; i++) {
        Mapping *owner = mappings->pdata[i];
        for (size_t j = 0; owner->content && j < mappings->len; j++) {
            Mapping *feeder = mappings->pdata[j];
            if (feeder != owner && !mappings_share_a_key(owner, feeder))
                continue;
            g_ptr_array_insert(feeder->feeds, feeder == owner ? 0 : -1, owner);
            feeder->primary_after_write |= owner->primary_after_write;
        }
    }
}

bool content_may_gain(const Mapping *mapping, const char *column)
{
    for (size_t i = 0; i < mapping->feeds->len; i++) {
        const UserStatement *sql =
            content_statement(((Mapping *)mapping->feeds->pdata[i])->content);
        if (sql && (user_statement_reads_any_column(sql) || user_statement_mentions(sql, column)))
            return true;
    }
    return false;
}

bool content_may_read(const Mapping *mapping, const char *column)
{
    for (size_t i = 0; i < mapping->feeds->len; i++) {
        const Content *content = ((const Mapping *)mapping->feeds->pdata[i])->content;
        /* The rows of an array are in the order of the primary key, which is not known here. */
        for (char **field = content->fields; field && *field; field++)
            if (content->format == FORMAT_JSON_ARRAY || name_equal(*field, column))
                return true;
    }
    return content_may_gain(mapping, column);
}

bool content_key_folds(const Template *template, size_t input)
{
    for (size_t i = 0; i < template->count; i++) {
        const Segment *segment = &template->segments[i];
        if (segment->kind == SEGMENT_COLUMN && segment->index == input &&
            segment->filter_count > 0 && segment->filters[0].kind != FILTER_HEX &&
            (segment_has_filter(segment, FILTER_LOWER) ||
             segment_has_filter(segment, FILTER_UPPER)))
            return true;
    }
    return false;
}
