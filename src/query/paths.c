#include "paths.h"

#include "cachetail/sql/quote.h"

#define FAR (UINT_MAX / 2)
/* A join on a column that has one value anyway, such as a tenant, hardly narrows the rows. */
#define BOUND_JOIN_COST 16

/* The tables of a world, by their numbers. */
typedef struct {
    const World *world;
    unsigned count;
    uint8_t *costs;                    /* of the join of each pair, or 0 */
    uint64_t gives[MAX_QUERY_TABLES];  /* the parts that each one's row has */
    unsigned *distances;               /* of each from each part */
    bool is_reached[MAX_QUERY_TABLES]; /* by some path */
} JoinGraph;

static Term *term_at(const World *world, unsigned i)
{
    return world->terms->pdata[i];
}

static bool are_loosely_equal(const World *world, const Term *a, const Term *b)
{
    for (unsigned i = 0; i < world->loose->len; i++) {
        const Fact *fact = world->loose->pdata[i];
        const Term *left = fact->left->spelled_as, *right = fact->right->spelled_as;
        if ((a->spelled_as == left && b->spelled_as == right) ||
            (a->spelled_as == right && b->spelled_as == left))
            return true;
    }
    return false;
}

static void find_joins(JoinGraph *graph)
{
    const World *world = graph->world;
    for (unsigned i = 0; i < world->terms->len; i++) {
        const Term *a = term_at(world, i);
        graph->gives[a->use->number] |= a->spelled_as->parts;
        if (!query_spend(world->query, (size_t)world->terms->len * (1 + world->loose->len) / 8))
            return;
        for (unsigned j = 0; j < world->terms->len; j++) {
            const Term *b = term_at(world, j);
            if (a->equal_to != b->equal_to && !are_loosely_equal(world, a, b))
                continue;
            uint8_t *cost = &graph->costs[a->use->number * graph->count + b->use->number];
            bool is_bound = a->equal_to->is_bound || b->equal_to->is_bound;
            *cost = is_bound && *cost != 1 ? BOUND_JOIN_COST : 1;
        }
    }
}

/* Shortest paths from the tables whose distance is 0, through those that are not `closed`. */
static void spread(const JoinGraph *graph, unsigned *distances, bool *closed, unsigned *previous)
{
    for (;;) {
        unsigned near = graph->count;
        for (unsigned i = 0; i < graph->count; i++)
            if (!closed[i] && distances[i] < (near < graph->count ? distances[near] : FAR))
                near = i;
        if (near == graph->count)
            return;
        closed[near] = true;
        query_spend(graph->world->query, graph->count / 4);
        for (unsigned i = 0; i < graph->count; i++) {
            unsigned cost = graph->costs[near * graph->count + i];
            if (cost == 0 || closed[i] || distances[near] + cost >= distances[i])
                continue;
            distances[i] = distances[near] + cost;
            previous[i] = near;
        }
    }
}

static size_t count_parts(const JoinGraph *graph)
{
    return graph->world->query->source->mapping->input_count;
}

static void measure(JoinGraph *graph)
{
    for (size_t part = 0; part < count_parts(graph); part++) {
        unsigned *distances = graph->distances + part * graph->count, previous[MAX_QUERY_TABLES];
        for (unsigned i = 0; i < graph->count; i++)
            distances[i] = graph->gives[i] >> part & 1 ? 0 : FAR;
        spread(graph, distances, (bool[MAX_QUERY_TABLES]){0}, previous);
    }
}

/* An order of the tables, in which the key's first parts count most. */
static bool is_nearer(const JoinGraph *graph, unsigned a, unsigned b)
{
    for (size_t part = 0; part < count_parts(graph); part++) {
        const unsigned *distances = graph->distances + part * graph->count;
        if (distances[a] != distances[b])
            return distances[a] < distances[b];
    }
    return a < b;
}

/* ---- One branch ---- */

void term_append(GString *out, const Term *term)
{
    g_string_append_printf(out, "t%u.", term->use->number + 1);
    sql_append_name(out, term->column->name);
}

static void add_condition(const World *world, Branch *branch, GString *text)
{
    g_ptr_array_add(branch->conditions, query_keep(world->query, g_string_free(text, FALSE)));
}

/* `earlier` may be the changed row's. */
static void add_join(const World *world, Branch *branch, Term *term, Term *earlier)
{
    GString *text = g_string_new(NULL);
    term_append(text, term);
    g_string_append(text, " = ");
    if (earlier->use == branch->use) {
        sql_append_name(g_string_append_c(text, '{'), earlier->column->name);
        g_string_append_c(text, '}');
    } else {
        term_append(text, earlier);
    }
    add_condition(world, branch, text);
    term->is_linked = earlier->is_linked = true;
}

/* A string has no backslash, so doubling its quotes is all that it needs. */
static void add_constant(const World *world, Branch *branch, Term *term)
{
    GPtrArray *values = term->spelled_as->constant->choices;
    term->is_linked = true;
    if (term->use == branch->use) {
        ColumnFilter *filter = QUERY_NEW(world->query, ColumnFilter);
        *filter = (ColumnFilter){term->column->name, values};
        g_ptr_array_add(branch->when, filter);
        return;
    }
    GString *text = g_string_new(NULL);
    term_append(text, term);
    for (unsigned i = 0; i < values->len; i++) {
        const Expression *value = expression_at(values, i);
        const char *quote = value->kind == EXPRESSION_STRING ? "'" : "";
        g_autoptr(GString) doubled = g_string_new(value->name);
        g_string_replace(doubled, "'", "''", 0);
        g_string_append_printf(text, "%s%s%s%s", i == 0 ? " IN (" : ", ", quote, doubled->str,
                               quote);
    }
    query_spend(world->query, text->len);
    add_condition(world, branch, g_string_append_c(text, ')'));
}

/* All that the world says of the branch's tables together. */
static void add_conditions(const World *world, Branch *branch)
{
    g_autoptr(GPtrArray) terms = g_ptr_array_new();
    for (unsigned i = 0, own = 0; i < world->terms->len; i++) {
        Term *term = term_at(world, i);
        if (term->use == branch->use)
            g_ptr_array_insert(terms, (int)own++, term);
        else if (g_ptr_array_find(branch->tables, term->use, NULL))
            g_ptr_array_add(terms, term);
    }
    query_spend(world->query, (size_t)terms->len * terms->len / 8);
    for (unsigned i = 0; i < terms->len; i++) {
        Term *term = terms->pdata[i];
        bool is_tied = false;
        for (unsigned j = i; term->use != branch->use && j-- > 0;) {
            Term *earlier = terms->pdata[j];
            bool is_equal = !is_tied && earlier->equal_to == term->equal_to;
            if (is_equal || are_loosely_equal(world, earlier, term))
                add_join(world, branch, term, earlier);
            is_tied |= is_equal;
        }
        if (term->spelled_as->constant != NULL)
            add_constant(world, branch, term);
    }
}

static Branch *find_branch(JoinGraph *graph, const TableUse *use, bool takes_old_rows_only)
{
    const World *world = graph->world;
    BoundQuery *query = world->query;
    unsigned distances[MAX_QUERY_TABLES], previous[MAX_QUERY_TABLES];
    bool closed[MAX_QUERY_TABLES], is_on_path[MAX_QUERY_TABLES] = {0};
    for (unsigned i = 0; i < graph->count; i++) {
        distances[i] = i == use->number ? 0 : FAR;
        closed[i] = takes_old_rows_only && i != use->number && !is_nearer(graph, i, use->number);
    }
    spread(graph, distances, closed, previous);

    Branch *branch = QUERY_NEW(query, Branch);
    *branch = (Branch){use,
                       .tables = query_new_array(query),
                       .conditions = query_new_array(query),
                       .when = query_new_array(query),
                       .watch = query_new_array(query),
                       .takes_old_rows_only = takes_old_rows_only};
    for (size_t part = 0; part < count_parts(graph); part++) {
        Term *giver = NULL;
        for (unsigned i = 0; i < world->terms->len; i++) {
            Term *term = term_at(world, i);
            if (term->spelled_as->parts >> part & 1 &&
                distances[term->use->number] <
                    (giver != NULL ? distances[giver->use->number] : FAR))
                giver = term;
        }
        if (giver == NULL)
            continue;
        branch->givers[part] = giver;
        giver->is_linked = true;
        for (unsigned at = giver->use->number; at != use->number; at = previous[at])
            is_on_path[at] = true;
    }
    for (unsigned i = 0; i < graph->count; i++)
        if (is_on_path[i])
            g_ptr_array_add(branch->tables, query->uses->pdata[i]);
    add_conditions(world, branch);
    return branch;
}

static void add_watch(const World *world, Branch *branch)
{
    query_spend(world->query, branch->use->terms->len);
    for (unsigned i = 0; i < branch->use->terms->len; i++) {
        const Term *term = branch->use->terms->pdata[i];
        bool is_linked = term->seen_in == world->query->worlds && term->is_linked;
        if (is_linked || (term->is_read && !branch->takes_old_rows_only))
            g_ptr_array_add(branch->watch, (char *)term->column->name);
    }
}

/* A lookup reads the present. If rows on its path have changed too, it misses the keys that they
 * led to. So each of those tables gets a branch whose own path has only nearer tables: of the rows
 * that have changed, the nearest still finds the keys. */
void paths_find(const World *world, GPtrArray *branches)
{
    const BoundQuery *query = world->query;
    unsigned count = query->uses->len, first = branches->len;
    g_autofree uint8_t *costs = g_new0(uint8_t, (size_t)count * count);
    g_autofree unsigned *distances = g_new0(unsigned, count * query->source->mapping->input_count);
    JoinGraph graph = {world, count, costs, .distances = distances};
    find_joins(&graph);
    Branch *own = find_branch(&graph, world->use, false);
    g_ptr_array_add(branches, own);
    if (own->tables->len > 0)
        measure(&graph);
    for (unsigned i = first; i < branches->len && query_spend(world->query, 1); i++) {
        const GPtrArray *tables = ((const Branch *)branches->pdata[i])->tables;
        for (unsigned t = 0; t < tables->len; t++) {
            const TableUse *use = tables->pdata[t];
            if (!graph.is_reached[use->number])
                g_ptr_array_add(branches, find_branch(&graph, use, true));
            graph.is_reached[use->number] = true;
        }
    }
    for (unsigned i = first; i < branches->len; i++)
        add_watch(world, branches->pdata[i]);
}
