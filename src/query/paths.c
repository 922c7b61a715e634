#include "paths.h"

#define FAR (UINT_MAX / 2)
/* A join on a column that has one value anyway, such as a tenant, hardly narrows the rows. */
#define BOUND_JOIN_COST 16
/* Tables in a lookup, beside those of its path. */
#define MOST_REQUIRED 4

/* The tables of a world, by their numbers. */
typedef struct {
    const World *world;
    unsigned count;
    uint8_t *costs;                   /* of the join of each pair, or 0 */
    uint64_t gives[MAX_QUERY_TABLES]; /* the parts that each one's row has */
    unsigned *distances;              /* of each from each part */
    bool takes_required;              /* see choose_required() */
} JoinGraph;

static Term *term_at(const World *world, unsigned i)
{
    return world->terms->pdata[i];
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
            if (a->equal_to != b->equal_to && !world_equals_loosely(world, a, b))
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

/* Whether the join is by the whole key of a table that nothing else is asked of. Such a row is
 * nearly always there. */
static bool is_mere_parent(const JoinGraph *graph, unsigned table, const bool *is_chosen)
{
    const World *world = graph->world;
    unsigned joins = 0;
    bool is_by_key = false;
    query_spend(world->query, world->terms->len);
    for (unsigned i = 0; i < world->terms->len; i++) {
        const Term *term = term_at(world, i);
        if (term->use->number != table)
            continue;
        if (term_is_filtered(world, term))
            return false;
        bool is_joined = false;
        query_spend(world->query, world->terms->len / 8);
        for (unsigned j = 0; j < world->terms->len; j++) {
            const Term *other = term_at(world, j);
            is_joined |= other->use != term->use && is_chosen[other->use->number] &&
                         other->equal_to == term->equal_to;
        }
        joins += is_joined;
        is_by_key |= is_joined && term->column->is_sole_key;
    }
    return joins == 0 || (joins == 1 && is_by_key);
}

/* A lookup is needed anyway, so it may as well ask for the other rows that a result requires. */
static void choose_required(const JoinGraph *graph, const bool *is_barred, bool *is_chosen)
{
    unsigned added[MOST_REQUIRED], count = 0;
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        query_spend(graph->world->query, (size_t)graph->count * graph->count / 8);
        for (unsigned i = 0; i < graph->count; i++)
            for (unsigned j = 0;
                 j < graph->count && !is_chosen[i] && !is_barred[i] && count < MOST_REQUIRED; j++)
                if (is_chosen[j] && graph->costs[i * graph->count + j] == 1) {
                    has_grown = is_chosen[i] = true;
                    added[count++] = i;
                }
    }
    while (count-- > 0)
        is_chosen[added[count]] = !is_mere_parent(graph, added[count], is_chosen);
}

static Branch *find_branch(const JoinGraph *graph, const TableUse *use, bool takes_old_rows_only)
{
    const World *world = graph->world;
    BoundQuery *query = world->query;
    unsigned distances[MAX_QUERY_TABLES], previous[MAX_QUERY_TABLES];
    bool closed[MAX_QUERY_TABLES], is_barred[MAX_QUERY_TABLES], is_chosen[MAX_QUERY_TABLES] = {0};
    bool has_lookup = false;
    for (unsigned i = 0; i < graph->count; i++) {
        distances[i] = i == use->number ? 0 : FAR;
        closed[i] = is_barred[i] =
            takes_old_rows_only && i != use->number && !is_nearer(graph, i, use->number);
    }
    spread(graph, distances, closed, previous);

    Branch *branch = QUERY_NEW(query, Branch);
    *branch = (Branch){use,
                       .tables = query_new_array(query),
                       .conditions = query_new_array(query),
                       .when = query_new_array(query),
                       .filters = query_new_array(query),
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
            has_lookup = is_chosen[at] = true;
    }
    is_chosen[use->number] = true;
    if (has_lookup && graph->takes_required)
        choose_required(graph, is_barred, is_chosen);
    for (unsigned i = 0; i < graph->count; i++)
        if (is_chosen[i] && i != use->number)
            g_ptr_array_add(branch->tables, query->uses->pdata[i]);
    branch_add_conditions(world, branch);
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
static void find_branches(const JoinGraph *graph, GPtrArray *branches)
{
    bool is_reached[MAX_QUERY_TABLES] = {0};
    for (unsigned i = 0; i < graph->world->terms->len; i++)
        term_at(graph->world, i)->is_linked = false;
    g_ptr_array_add(branches, find_branch(graph, graph->world->use, false));
    for (unsigned i = 0; i < branches->len && query_spend(graph->world->query, 1); i++) {
        const GPtrArray *tables = ((const Branch *)branches->pdata[i])->tables;
        for (unsigned t = 0; t < tables->len; t++) {
            const TableUse *use = tables->pdata[t];
            if (!is_reached[use->number])
                g_ptr_array_add(branches, find_branch(graph, use, true));
            is_reached[use->number] = true;
        }
    }
    for (unsigned i = 0; i < branches->len; i++)
        add_watch(graph->world, branches->pdata[i]);
}

/* Whether a branch lacks a part that the first has. */
static bool loses_parts(const JoinGraph *graph, const GPtrArray *branches)
{
    const Branch *own = branches->pdata[0];
    for (unsigned i = 1; i < branches->len; i++)
        for (size_t part = 0; part < count_parts(graph); part++)
            if (own->givers[part] != NULL &&
                ((const Branch *)branches->pdata[i])->givers[part] == NULL)
                return true;
    return false;
}

GPtrArray *paths_find(const World *world)
{
    unsigned count = world->query->uses->len;
    g_autofree uint8_t *costs = g_new0(uint8_t, (size_t)count * count);
    g_autofree unsigned *distances =
        g_new0(unsigned, count * world->query->source->mapping->input_count);
    JoinGraph graph = {world, count, costs, .distances = distances, .takes_required = true};
    find_joins(&graph);
    measure(&graph);
    GPtrArray *branches = g_ptr_array_new();
    find_branches(&graph, branches);
    if (loses_parts(&graph, branches)) { /* each table of a lookup may then cost a sweep */
        graph.takes_required = false;
        g_ptr_array_set_size(branches, 0);
        find_branches(&graph, branches);
    }
    return branches;
}
