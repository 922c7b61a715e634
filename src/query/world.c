#include "world.h"

/* For one use of a table. Choices past that are left open, which is only wider. */
#define MOST_WORLDS 64
/* In one world. The rest go unused. */
#define MOST_FILTERS 32

typedef struct {
    World world;
    GPtrArray *held; /* the Facts that hold, in the order in which they came to */
    GPtrArray *named;
    WorldVisitor *visit;
    void *data;
} Reasoning;

/* ---- What holds ---- */

static void hold(Reasoning *prover, Fact *fact)
{
    if (fact->holds || (fact->outside_of != NULL && fact->outside_of->encloses))
        return;
    fact->holds = true;
    g_ptr_array_add(prover->held, fact);
}

static void assume(Reasoning *prover, Fact *assumed)
{
    GPtrArray *held = prover->held;
    unsigned next = held->len;
    hold(prover, assumed);
    while (next < held->len) {
        for (; next < held->len; next++) {
            const Fact *fact = held->pdata[next];
            query_spend(prover->world.query, fact->implied->len);
            for (unsigned i = 0; i < fact->implied->len; i++)
                hold(prover, fact->implied->pdata[i]);
        }
        query_spend(prover->world.query, held->len);
        for (unsigned i = 0; i < next; i++) {
            const Fact *fact = held->pdata[i];
            if (fact->kind == FACT_LINK && fact->left->present->holds)
                hold(prover, fact->right->present);
        }
    }
}

static void retract(Reasoning *prover, unsigned count)
{
    for (unsigned i = count; i < prover->held->len; i++)
        ((Fact *)prover->held->pdata[i])->holds = false;
    g_ptr_array_set_size(prover->held, (int)count);
}

/* ---- Classes of Terms ---- */

static void note_term(Reasoning *prover, Term *term)
{
    unsigned world = prover->world.query->worlds;
    if (term == NULL || term->seen_in == world)
        return;
    term->seen_in = world;
    term->spelled_as = term->equal_to = term;
    term->parts = 0;
    term->constant = NULL;
    term->is_bound = term->is_linked = false;
    g_ptr_array_add(prover->named, term);
}

static Term *find_spelled(Term *term)
{
    while (term->spelled_as != term)
        term = term->spelled_as = term->spelled_as->spelled_as;
    return term;
}

static Term *find_equal(Term *term)
{
    while (term->equal_to != term)
        term = term->equal_to = term->equal_to->equal_to;
    return term;
}

static void join_classes(World *world, Fact *fact)
{
    Likeness likeness = fact->kind == FACT_LINK
                            ? LIKENESS_SPELLED
                            : types_compare(fact->left->type, fact->right->type);
    if (likeness == LIKENESS_LOOSE)
        g_ptr_array_add(world->loose, fact);
    if (likeness >= LIKENESS_EQUAL)
        find_equal(fact->left)->equal_to = find_equal(fact->right);
    if (likeness == LIKENESS_SPELLED)
        find_spelled(fact->left)->spelled_as = find_spelled(fact->right);
}

static void bind_class(const World *world, const Fact *fact)
{
    Term *first = fact->left->spelled_as;
    if (fact->kind == FACT_PART && part_is_given(world->query, world->types, fact))
        first->parts |= UINT64_C(1) << fact->part;
    if (fact->kind == FACT_CONSTANT &&
        (first->constant == NULL || fact->choices->len < first->constant->choices->len))
        first->constant = fact;
    fact->left->equal_to->is_bound = true;
}

static void visit_world(Reasoning *prover)
{
    World *world = &prover->world;
    const GPtrArray *held = prover->held;
    world->query->worlds++;
    g_ptr_array_set_size(prover->named, 0);
    g_ptr_array_set_size(world->terms, 0);
    g_ptr_array_set_size(world->loose, 0);
    g_ptr_array_set_size(world->filters, 0);
    for (unsigned i = 0; i < held->len; i++) {
        Fact *fact = held->pdata[i];
        note_term(prover, fact->left);
        note_term(prover, fact->right);
        if (fact->kind == FACT_LINK || fact->kind == FACT_EQUAL)
            join_classes(world, fact);
        if (fact->kind == FACT_FILTER && world->filters->len < MOST_FILTERS)
            g_ptr_array_add(world->filters, fact);
    }
    for (unsigned i = 0; i < prover->named->len; i++) {
        Term *term = prover->named->pdata[i];
        term->spelled_as = find_spelled(term);
        term->equal_to = find_equal(term);
        if (term->use != NULL && term->use->real->holds && term->type != NULL)
            g_ptr_array_add(world->terms, term);
    }
    for (unsigned i = 0; i < held->len; i++) {
        const Fact *fact = held->pdata[i];
        if (fact->kind == FACT_PART || fact->kind == FACT_CONSTANT)
            bind_class(world, fact);
    }
    prover->visit(world, prover->data);
}

bool world_equals_loosely(const World *world, const Term *a, const Term *b)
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

/* ---- Choices ---- */

static bool is_open(const Fact *any)
{
    for (unsigned i = 0; i < any->choices->len; i++)
        if (((const Fact *)any->choices->pdata[i])->holds)
            return false;
    return true;
}

static void explore(Reasoning *prover, unsigned most)
{
    const Fact *best = NULL;
    unsigned count = prover->held->len;
    if (!query_spend(prover->world.query, 4 * (size_t)count))
        return;
    for (unsigned i = 0; i < count; i++) {
        const Fact *fact = prover->held->pdata[i];
        if (fact->kind == FACT_ANY && fact->weight > (best != NULL ? best->weight : 0) &&
            fact->choices->len <= most && is_open(fact))
            best = fact;
    }
    if (best == NULL)
        visit_world(prover);
    for (unsigned i = 0; best != NULL && i < best->choices->len; i++) {
        assume(prover, best->choices->pdata[i]);
        explore(prover, most / best->choices->len);
        retract(prover, count);
    }
}

void worlds_visit(BoundQuery *query, const PartType *types, TableUse *use, WorldVisitor *visit,
                  void *data)
{
    g_autoptr(GPtrArray) terms = g_ptr_array_new(), loose = g_ptr_array_new(),
                         filters = g_ptr_array_new();
    g_autoptr(GPtrArray) held = g_ptr_array_new(), named = g_ptr_array_new();
    Reasoning prover = {{query, types, use, terms, loose, filters}, held, named, visit, data};
    for (Rows *rows = use->rows; rows != NULL; rows = rows->parent)
        rows->encloses = true;
    if (!query->has_state && !use->is_searched) {
        assume(&prover, use->real);
        for (const Rows *rows = use->rows; rows != NULL; rows = rows->parent) {
            assume(&prover, rows->passes);
            assume(&prover, rows->home);
        }
    }
    explore(&prover, MOST_WORLDS);
    retract(&prover, 0);
    for (Rows *rows = use->rows; rows != NULL; rows = rows->parent)
        rows->encloses = false;
}
