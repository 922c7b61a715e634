#include "cachetail/schema/cascade.h"

#include "schema_private.h"

const CascadeLink *cascade_find_link(const Cascade *cascade, const char *column)
{
    for (size_t i = 0; i < cascade->link_count; i++)
        if (name_equal(cascade->links[i].column, column))
            return &cascade->links[i];
    return NULL;
}

bool cascade_matters(const Cascade *cascade, const Mapping *mapping)
{
    bool matters = cascade->deleted;
    for (size_t i = 0; i < cascade->link_count; i++)
        matters |= table_column_matters(cascade->table, mapping, cascade->links[i].column);
    return matters;
}

static bool spells_alike(const Table *parent, const ChildTable *child, size_t i)
{
    const TableColumn *from = columns_find(parent->columns, child->key->parent_columns[i]);
    const TableColumn *to = columns_find(child->table->columns, child->key->columns[i]);
    return from != NULL && from->type != NULL && to != NULL && to->type != NULL &&
           column_same_spelling(from->type, to->type);
}

/* One step down a foreign key from the rows that `above` reaches, or NULL if it leads nowhere.
 * `above` has no links when it stands for the root's own row. */
static Cascade *descend(const Cascade *above, const ChildTable *child)
{
    const ForeignKey *key = child->key;
    bool from_root = above->link_count == 0, reached = from_root || above->deleted;
    ForeignKeyAction action = above->deleted ? key->on_delete : key->on_update;
    size_t count = g_strv_length(key->columns);
    g_autofree Cascade *below = g_malloc(sizeof(Cascade) + count * sizeof(CascadeLink));
    *below = (Cascade){above->cause, from_root ? key->parent_columns : above->triggers,
                       child->table, above->deleted && action == FOREIGN_KEY_CASCADE, count};
    for (size_t i = 0; i < count; i++) {
        const CascadeLink *inherited = cascade_find_link(above, key->parent_columns[i]);
        CascadeLink link = {key->columns[i], NULL, BECOMES_UNKNOWN};
        if (from_root)
            link = (CascadeLink){link.column, key->parent_columns[i], BECOMES_ROOT};
        else if (inherited != NULL)
            link = (CascadeLink){link.column, inherited->root, inherited->becomes};
        reached |= inherited != NULL;
        if (!spells_alike(above->table, child, i))
            link.root = NULL;
        if (action != FOREIGN_KEY_CASCADE)
            link.becomes = action == FOREIGN_KEY_SET_NULL ? BECOMES_NULL : BECOMES_UNKNOWN;
        below->links[i] = link;
    }
    return reached && count > 0 && action != FOREIGN_KEY_NONE ? g_steal_pointer(&below) : NULL;
}

/* There are only so many of these, so cycles of foreign keys come to an end. */
static char *signature(const Cascade *cascade)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%d %p %d", cascade->cause, (const void *)cascade->triggers,
                    cascade->deleted);
    for (const CascadeLink *link = cascade->links; link < cascade->links + cascade->link_count;
         link++)
        g_string_append_printf(text, " %p %p %d", (const void *)link->column,
                               (const void *)link->root, link->becomes);
    return g_string_free(text, FALSE);
}

static void add_below(Schema *schema, const Cascade *above, GHashTable *seen, GPtrArray *cascades)
{
    const GArray *children = schema_children(schema, above->table);
    for (unsigned i = 0; children != NULL && i < children->len; i++) {
        g_autofree Cascade *below = descend(above, &g_array_index(children, ChildTable, i));
        if (below != NULL && g_hash_table_add(seen, signature(below)))
            g_ptr_array_add(cascades, g_steal_pointer(&below));
    }
}

GPtrArray *cascades_from(Schema *schema, const Table *root)
{
    GPtrArray *cascades = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Cascade update = {.cause = ROWS_UPDATE, .table = (Table *)root};
    Cascade delete = {.cause = ROWS_DELETE, .table = (Table *)root, .deleted = true};
    add_below(schema, &update, seen, cascades);
    add_below(schema, &delete, seen, cascades);
    for (unsigned i = 0; i < cascades->len; i++)
        add_below(schema, cascades->pdata[i], seen, cascades);
    return cascades;
}
