#include "facts.h"

#define MOST_STEPS 40000000
/* What an allocation counts for, so that the limit bounds memory too. */
#define BLOCK_STEPS 100

BoundQuery *bound_query_new(const QuerySource *source)
{
    BoundQuery *query = g_new(BoundQuery, 1);
    *query = (BoundQuery){
        .source = source,
        .views = g_string_new(NULL),
        .integer = column_new("", "bigint", NULL, NULL, false),
        .blocks = g_ptr_array_new_with_free_func(g_free),
        .arrays = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref),
        .trees = g_ptr_array_new_with_free_func((GDestroyNotify)select_tree_free),
    };
    query->uses = query_new_array(query);
    query->tests = query_new_array(query);
    for (size_t i = 0; i < source->mapping->input_count; i++)
        query->parts[i] =
            (PartUse){.types = query_new_array(query), .terms = query_new_array(query)};
    return query;
}

void bound_query_free(BoundQuery *query)
{
    if (query == NULL)
        return;
    g_string_free(query->views, TRUE);
    column_free(query->integer);
    g_ptr_array_unref(query->blocks);
    g_ptr_array_unref(query->arrays);
    g_ptr_array_unref(query->trees);
    g_free(query);
}

bool query_spend(BoundQuery *query, size_t steps)
{
    query->steps += steps;
    return query->steps <= MOST_STEPS;
}

void *query_keep(BoundQuery *query, void *block)
{
    query_spend(query, BLOCK_STEPS);
    g_ptr_array_add(query->blocks, block);
    return block;
}

GPtrArray *query_new_array(BoundQuery *query)
{
    GPtrArray *array = g_ptr_array_new();
    g_ptr_array_add(query->arrays, array);
    return array;
}

Term *term_new(BoundQuery *query, const char *name, const Column *type)
{
    Term *term = QUERY_NEW(query, Term);
    *term = (Term){name, type, .present = fact_new(query, NULL)};
    term->present->left = term;
    return term;
}

Fact *fact_new(BoundQuery *query, Fact *within)
{
    Fact *fact = QUERY_NEW(query, Fact);
    fact->implied = query_new_array(query);
    if (within != NULL)
        fact_imply(fact, within);
    return fact;
}

Fact *fact_add(BoundQuery *query, Fact *owner, FactKind kind, Term *left, Term *right)
{
    Fact *fact = fact_new(query, NULL);
    fact->kind = kind;
    fact->left = left;
    fact->right = right;
    if (kind == FACT_ANY || kind == FACT_CONSTANT)
        fact->choices = query_new_array(query);
    fact_imply(owner, fact);
    return fact;
}
