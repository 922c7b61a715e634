#include "cachetail/base/error.h"
#include "cachetail/mapping/content.h"
#include "cachetail/sql/names.h"
#include "condition.h"
#include "segment.h"

Mapping *mapping_new(const char *name, TablePattern *table, const char *file, unsigned line)
{
    Mapping *mapping = g_new0(Mapping, 1);
    mapping->name = g_strdup(name);
    mapping->table = table;
    mapping->file = g_strdup(file);
    mapping->line = line;
    mapping->feeds = g_ptr_array_new();
    return mapping;
}

int mapping_find_input(const Mapping *mapping, const char *column)
{
    for (size_t i = 0; i < mapping->input_count; i++)
        if (name_equal(column, mapping->inputs[i].name))
            return (int)i;
    return -1;
}

bool mapping_names_table(const Mapping *mapping)
{
    bool names = mapping->field && content_key_names_table(mapping->field);
    for (size_t i = 0; i < mapping->key_count; i++)
        names |= content_key_names_table(mapping->keys[i]);
    return names;
}

static bool add_input(Mapping *mapping, const char *column, size_t *index, GError **error)
{
    int found = mapping_find_input(mapping, column);
    *index = found >= 0 ? (size_t)found : mapping->input_count;
    if (*index == MAX_INPUTS)
        return error_config(error, "the mapping uses more columns than the limit of %d; split it",
                            MAX_INPUTS);
    if (found < 0)
        mapping->inputs[mapping->input_count++].name = g_strdup(column);
    return true;
}

static Template *bind_template(Mapping *mapping, const char *text, TemplateRole role,
                               GError **error)
{
    g_autoptr(Template) template = template_parse(text, role, mapping->table->stars, error);
    for (size_t i = 0; template && i < template->count; i++) {
        Segment *segment = &template->segments[i];
        if (segment->kind != SEGMENT_COLUMN)
            continue;
        if (!add_input(mapping, segment->column, &segment->index, error))
            return NULL;
        mapping->inputs[segment->index].in_key = true;
    }
    return g_steal_pointer(&template);
}

bool mapping_add_key(Mapping *mapping, const char *template, GError **error)
{
    Template *key = bind_template(mapping, template, TEMPLATE_KEY, error);
    if (!key)
        return false;
    mapping->keys = g_renew(Template *, mapping->keys, mapping->key_count + 1);
    mapping->keys[mapping->key_count++] = key;
    return true;
}

bool mapping_set_field(Mapping *mapping, const char *template, GError **error)
{
    mapping->field = bind_template(mapping, template, TEMPLATE_FIELD, error);
    return mapping->field != NULL;
}

bool mapping_set_keys_from(Mapping *mapping, const char *select, GError **error)
{
    g_autoptr(UserStatement) lookup = user_statement_parse(select, error);
    if (!lookup)
        return false;
    for (size_t i = 0; i < lookup->count; i++) {
        if (!add_input(mapping, lookup->columns[i], &lookup->inputs[i], error))
            return false;
        mapping->inputs[lookup->inputs[i]].in_lookup = true;
    }
    mapping->keys_from = g_steal_pointer(&lookup);
    return true;
}

bool mapping_add_when(Mapping *mapping, const char *column, const char *text, bool is_number,
                      GError **error)
{
    size_t input = 0;
    if (!add_input(mapping, column, &input, error))
        return false;
    mapping->inputs[input].in_when = true;
    size_t size = strlen(text) + 1;
    WhenValue *condition = g_malloc(sizeof *condition + size);
    condition->input = input;
    condition->is_number = is_number;
    memcpy(condition->text, text, size);
    if (!mapping->when)
        mapping->when = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(mapping->when, condition);
    return true;
}

const char *mapping_when_value(const Mapping *mapping, size_t input, size_t index, bool *is_number)
{
    for (size_t i = 0; mapping->when && i < mapping->when->len; i++) {
        const WhenValue *condition = mapping->when->pdata[i];
        if (condition->input == input && index-- == 0) {
            *is_number = condition->is_number;
            return condition->text;
        }
    }
    return NULL;
}

void mapping_free(Mapping *mapping)
{
    if (!mapping)
        return;
    for (size_t i = 0; i < mapping->key_count; i++)
        template_free(mapping->keys[i]);
    for (size_t i = 0; i < mapping->input_count; i++)
        g_free(mapping->inputs[i].name);
    g_clear_pointer(&mapping->when, g_ptr_array_unref);
    g_ptr_array_unref(mapping->feeds);
    content_free(mapping->content);
    g_strfreev(mapping->spare);
    g_strfreev(mapping->watch);
    user_statement_free(mapping->keys_from);
    template_free(mapping->field);
    table_pattern_free(mapping->table);
    g_free(mapping->keys);
    g_free(mapping->file);
    g_free(mapping->name);
    g_free(mapping);
}
