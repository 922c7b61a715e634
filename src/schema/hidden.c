/* A table whose definition cannot be read may have a foreign key to any other. So any UPDATE or
 * DELETE may cascade through it. A sweep for each would never end: instead the mappings that it
 * leads to have a backlog, which makes `wait` fail, and are swept once it can be read. */
#include "schema_private.h"

static bool hides_cascades(Schema *schema, const Table *table)
{
    return table_is_hidden(table) &&
           (table->uses->len > 0 || schema_children(schema, table) != NULL);
}

/* Each Table that a hidden one leads to, to that one. */
static GHashTable *find_reached(Schema *schema)
{
    GHashTable *hidden_by = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < schema->tables->len; i++) {
        Table *table = schema->tables->pdata[i];
        if (!hides_cascades(schema, table))
            continue;
        g_autoptr(GPtrArray) reached = schema_descendants(schema, table);
        for (unsigned r = 0; r < reached->len; r++)
            g_hash_table_insert(hidden_by, reached->pdata[r], table);
    }
    return hidden_by;
}

static char *describe(const Table *hidden)
{
    g_autofree char *name = g_strconcat(hidden->database, ".", hidden->name, NULL);
    g_autofree char *fix = hidden->access == TABLE_DENIED
                               ? g_strdup_printf(" (GRANT SELECT ON %s)", name)
                               : g_strdup("");
    return g_strdup_printf("a foreign key may cascade to its table through %s, which %s%s", name,
                           table_access_text(hidden->access), fix);
}

void schema_note_cascading_rows(Schema *schema)
{
    if (G_LIKELY(schema->cascades_noted_at == schema->generation))
        return;
    g_autoptr(GHashTable) hidden_by = find_reached(schema);
    for (unsigned i = 0; g_hash_table_size(hidden_by) > 0 && i < schema->tables->len; i++) {
        Table *table = schema->tables->pdata[i];
        const Table *hidden = g_hash_table_lookup(hidden_by, table);
        if (hidden != NULL && table->uses->len > 0 && table->unseen_cascade == NULL) {
            table->unseen_cascade = describe(hidden);
            schema->generation++;
        }
    }
    schema->cascades_noted_at = schema->generation;
}

void hidden_retry(Schema *schema)
{
    for (unsigned i = 0; i < schema->tables->len; i++)
        if (hides_cascades(schema, schema->tables->pdata[i]))
            schema_mark_due(schema, schema->tables->pdata[i], DUE_ALL);
}

void hidden_catch_up(Schema *schema, Batch *sweeps)
{
    g_autoptr(GHashTable) hidden_by = find_reached(schema);
    for (unsigned i = 0; i < schema->tables->len; i++) {
        Table *table = schema->tables->pdata[i];
        if (table->unseen_cascade == NULL)
            continue;
        /* A grant may only have shown the next table that is hidden. */
        const Table *hidden = g_hash_table_lookup(hidden_by, table);
        g_free(table->unseen_cascade);
        table->unseen_cascade = hidden != NULL ? describe(hidden) : NULL;
        if (hidden != NULL)
            continue;
        g_autofree char *reason =
            g_strdup_printf("rows may have cascaded to %s.%s while foreign keys could not be read",
                            table->database, table->name);
        schema_sweep_table(schema, table, (SweepReason){PB__SWEEP__CAUSE__CASCADE, reason}, sweeps);
    }
}
