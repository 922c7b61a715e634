/* A SELECT's outputs, and how they are tied to the rows that they come from.
 *
 * A link holds outwards if each result row has the value of some row within. It passes inwards only
 * if rows with another value cannot matter to that result row, as they do under a LIMIT. */
#include "binder.h"

#include "types.h"

Rows *rows_new(Binder *binder, const Site *site)
{
    BoundQuery *query = binder->query;
    Rows *rows = QUERY_NEW(query, Rows);
    *rows = (Rows){.parent = site->rows,
                   .outputs = query_new_array(query),
                   .body = fact_new(query, NULL),
                   .home = site->context,
                   .passes = fact_new(query, NULL)};
    rows->body->outside_of = rows;
    return rows;
}

static Term *output_new(Binder *binder, const char *name)
{
    Term *output = term_new(binder->query, name, NULL);
    output->reads = query_new_array(binder->query);
    return output;
}

/* `LIMIT 5` in a `keys_from` only guards against a large result. */
static bool has_limit(const Binder *binder, const Select *select, const Rows *rows)
{
    bool is_guard =
        binder->query->source->gives_parts && rows->parent == NULL && select->order->len == 0;
    return select->limit->len > 0 && !is_guard;
}

/* An item of a GROUP BY or an ORDER BY, which may be the number of an output. */
static Term *bind_sort_key(Binder *binder, const Site *site, const Expression *key)
{
    const GPtrArray *outputs = site->rows->outputs;
    guint64 number = 0;
    if (key->kind != EXPRESSION_INTEGER ||
        !g_ascii_isdigit(site->tree->tokens[key->first].text.data[0]) ||
        !g_ascii_string_to_unsigned(key->name, 10, 1, MAX(outputs->len, 1), &number, NULL) ||
        outputs->len == 0)
        return bind_value(binder, site, key);
    g_ptr_array_add(site->reads, outputs->pdata[number - 1]);
    return ((const Term *)outputs->pdata[number - 1])->source;
}

static void bind_ending(Binder *binder, const Site *site, const Select *select)
{
    GPtrArray *settled = query_new_array(binder->query);
    for (unsigned i = 0; i < select->order->len; i++) {
        const Term *key = bind_sort_key(binder, site, expression_at(select->order, i));
        if (key != NULL && key->column != NULL && key->column->is_sole_key)
            g_ptr_array_add(settled, key->use);
    }
    if (has_limit(binder, select, site->rows))
        g_ptr_array_add(binder->orders, settled);
    for (unsigned i = 0; i < select->limit->len; i++) {
        PartUse *part = binder_find_part(binder, expression_at(select->limit, i));
        if (part != NULL)
            part->is_count = true;
    }
    if (select->compares_rows)
        g_ptr_array_extend(binder->reads, site->rows->outputs, NULL, NULL);
}

/* ---- One SELECT ---- */

static const char *name_item(Binder *binder, const Site *site, const Expression *item)
{
    if (item->alias != NULL || item->kind == EXPRESSION_COLUMN || item->kind == EXPRESSION_STRING)
        return item->alias != NULL ? item->alias : item->name;
    const Token *first = &site->tree->tokens[item->first],
                *last = &site->tree->tokens[item->end - 1];
    return query_keep(binder->query, g_strndup((const char *)first->text.data,
                                               last->offset + last->text.len - first->offset));
}

/* The first output that is the MIN() or MAX() of a column. Two need not come from one row. */
typedef struct {
    Term *output, *column;
} Extreme;

static void bind_item(Binder *binder, const Site *site, const Expression *item, Extreme *extreme)
{
    Term *output = output_new(binder, name_item(binder, site, item));
    Site inner = *site;
    inner.is_item = true;
    inner.reads = output->reads;
    const GPtrArray *uses = binder->query->uses;
    unsigned known = uses->len;
    output->source = bind_value(binder, &inner, item);
    for (unsigned i = known; i < uses->len; i++)
        g_ptr_array_add(((TableUse *)uses->pdata[i])->outputs, output);
    output->is_always_null = item->kind == EXPRESSION_NULL;
    if (item->kind == EXPRESSION_INTEGER && strlen(item->name) < 19)
        output->type = binder->query->integer;
    if (extreme->column == NULL && expression_is_aggregate(item) &&
        expression_calls(item, "MIN MAX") && item->operands->len == 1 &&
        expression_at(item->operands, 0)->kind == EXPRESSION_COLUMN)
        *extreme = (Extreme){output, bind_value(binder, &inner, expression_at(item->operands, 0))};
    g_ptr_array_add(site->rows->outputs, output);
    g_ptr_array_add(binder->items, output);
}

static Extreme bind_items(Binder *binder, const Site *site, const Select *select)
{
    Extreme extreme = {0};
    for (unsigned i = 0; binder->error == NULL && i < select->items->len; i++) {
        const Expression *item = expression_at(select->items, i);
        g_autoptr(GPtrArray) terms = g_ptr_array_new();
        if (item->kind != EXPRESSION_STAR) {
            bind_item(binder, site, item, &extreme);
        } else if (binder_enter(binder, site, item->first)) {
            bind_star(binder, site, item, terms);
            binder_leave(binder);
        }
        for (unsigned t = 0; t < terms->len; t++) {
            Term *term = terms->pdata[t], *output = output_new(binder, term->name);
            g_ptr_array_add(output->reads, output->source = term);
            g_ptr_array_add(site->rows->outputs, output);
        }
    }
    return extreme;
}

/* The Terms that have one value in each group. */
static GPtrArray *bind_group(Binder *binder, const Site *site, const Select *select)
{
    GPtrArray *grouped = query_new_array(binder->query);
    for (unsigned i = 0; i < select->group->len; i++) {
        Term *term = bind_sort_key(binder, site, expression_at(select->group, i));
        if (term == NULL || select->has_rollup || g_ptr_array_find(grouped, term, NULL))
            continue;
        if (term->column != NULL && term->column->is_sole_key)
            g_ptr_array_extend(grouped, term->use->terms, NULL, NULL);
        else
            g_ptr_array_add(grouped, term);
    }
    return grouped;
}

static void link_output(Binder *binder, Fact *owner, Term *output, Term *source)
{
    fact_add(binder->query, owner, FACT_LINK, output, source);
    output->type = source->type;
}

/* `grouped` is NULL unless it makes one row of many. */
static void link_outputs(Binder *binder, const Block *block, GPtrArray *grouped)
{
    Rows *rows = block->rows;
    for (unsigned i = 0; i < rows->outputs->len; i++) {
        Term *output = rows->outputs->pdata[i], *source = output->source;
        query_spend(binder->query, grouped != NULL ? grouped->len : 0);
        if (source == NULL || (grouped != NULL && !g_ptr_array_find(grouped, source, NULL)))
            continue;
        bool passes =
            !has_limit(binder, block->select, rows) &&
            (block->partitioned == NULL || g_ptr_array_find(block->partitioned, source, NULL));
        link_output(binder, passes ? rows->passes : rows->body, output, source);
        output->is_solid = source->is_solid;
        output->is_never_null = source->is_never_null;
    }
    fact_imply(rows->body, rows->passes);
}

static void bind_block(Binder *binder, Site site, const Select *select)
{
    BoundQuery *query = binder->query;
    Rows *rows = site.rows;
    Block *block = QUERY_NEW(query, Block);
    *block = (Block){select, .rows = rows};
    Fact *zone = site.context = fact_new(query, NULL);
    Scope *scope = bind_from(binder, &site, block, select->from);
    site.scope = scope;
    bind_condition(binder, &site, select->where);

    scope->shows_aliases = true;
    Fact *after_rows = site.context = fact_new(query, NULL);
    Extreme extreme = bind_items(binder, &site, select);
    GPtrArray *grouped = bind_group(binder, &site, select);
    bind_ending(binder, &site, select);
    Site having = site;
    having.grouped = grouped;
    if (select->group->len > 0)
        having.context = zone;
    bind_condition(binder, &having, select->having);

    /* With no GROUP BY, an aggregate gives a row even if none is found. */
    Fact *found = rows->body;
    if (block->has_aggregate && select->group->len == 0) {
        found = fact_new(query, NULL);
        found->outside_of = rows;
        if (extreme.column != NULL)
            fact_imply(extreme.output->present, found);
    } else {
        fact_imply(after_rows, zone);
    }
    fact_imply(found, zone);
    if (extreme.column != NULL && type_keeps_extremes(extreme.column->type))
        link_output(binder, found, extreme.output, extreme.column);
    link_outputs(binder, block, block->has_aggregate || select->group->len > 0 ? grouped : NULL);
}

/* ---- UNION, EXCEPT and INTERSECT ---- */

static void merge_output(Term *output, const GPtrArray *branches, unsigned number)
{
    bool is_typed = true;
    output->is_solid = output->is_never_null = output->is_always_null = true;
    for (unsigned i = 0; i < branches->len; i++) {
        Term *own = ((const Rows *)branches->pdata[i])->outputs->pdata[number];
        g_ptr_array_add(output->reads, own);
        output->is_solid &= own->is_solid;
        output->is_never_null &= own->is_never_null;
        output->is_always_null &= own->is_always_null;
        if (own->is_always_null)
            continue;
        is_typed &=
            own->type != NULL && (output->type == NULL || types_unite(output->type, own->type));
        output->type = own->type;
    }
    output->type = is_typed ? output->type : NULL;
}

/* Each row of `rows` is one of a branch's. */
static void unite(Binder *binder, Rows *rows, const GPtrArray *branches, bool passes)
{
    BoundQuery *query = binder->query;
    for (unsigned i = 0; i < rows->first->outputs->len; i++) {
        Term *output = output_new(binder, ((const Term *)rows->first->outputs->pdata[i])->name);
        merge_output(output, branches, i);
        g_ptr_array_add(rows->outputs, output);
    }
    Fact *any = branches->len > 1 ? fact_add(query, rows->body, FACT_ANY, NULL, NULL) : NULL;
    for (unsigned b = 0; b < branches->len; b++) {
        const Rows *branch = branches->pdata[b];
        Fact *choice = passes ? branch->home : fact_new(query, NULL);
        fact_imply(choice, branch->body);
        for (unsigned i = 0; i < rows->outputs->len; i++)
            if (((const Term *)rows->outputs->pdata[i])->type != NULL)
                fact_add(query, choice, FACT_LINK, rows->outputs->pdata[i],
                         branch->outputs->pdata[i]);
        g_ptr_array_add(any != NULL ? any->choices : rows->body->implied, choice);
    }
    if (any != NULL)
        any->weight = UINT_MAX;
}

static void bind_branches(Binder *binder, Site site, Select *const *selects, unsigned count,
                          bool passes)
{
    Rows *rows = site.rows;
    g_autoptr(GPtrArray) branches = g_ptr_array_new();
    for (unsigned i = 0; binder->error == NULL && i < count; i++) {
        site.context = fact_new(binder->query, NULL);
        Rows *branch = rows_new(binder, &site);
        g_ptr_array_add(branches, branch);
        rows->first = branches->pdata[0];
        bind_select(binder, &site, selects[i], branch);
        if (branch->outputs->len != rows->first->outputs->len)
            binder_fail(binder, &site, selects[i]->first,
                        "it gives %u columns, and the first SELECT %u", branch->outputs->len,
                        rows->first->outputs->len);
    }
    if (binder->error == NULL && count > 0)
        unite(binder, rows, branches, passes);
}

/* In "(SELECT a FROM t) ORDER BY b", b may be any column of t. */
static const Select *open_brackets(Binder *binder, const Select *select)
{
    const Select *inner = select->branches->len == 1 ? select->branches->pdata[0] : NULL;
    if (inner == NULL || select->order->len == 0 || inner->with->len > 0 || inner->limit->len > 0 ||
        inner->order->len > 0)
        return select;
    Select *whole = query_keep(binder->query, g_memdup2(inner, sizeof *inner));
    whole->order = select->order;
    whole->limit = select->limit;
    return open_brackets(binder, whole);
}

static void bind_union(Binder *binder, Site site, const Select *select)
{
    BoundQuery *query = binder->query;
    Rows *rows = site.rows;
    bind_branches(binder, site, (Select **)select->branches->pdata, select->branches->len,
                  !has_limit(binder, select, rows));
    Block block = {select, .rows = rows};
    site.scope = &(Scope){site.scope, &block, query_new_array(query), .terms = rows->outputs};
    site.context = fact_new(query, NULL);
    bind_ending(binder, &site, select);
}

void bind_select(Binder *binder, const Site *site, const Select *select, Rows *rows)
{
    if (!binder_enter(binder, site, select->first))
        return;
    Site inner = {site->tree,  site->database, site->with,
                  site->scope, rows,           .reads = binder->reads};
    binder->query->has_state |= site->tree->has_state;
    bind_with(binder, &inner, select);
    select = open_brackets(binder, select);
    (select->branches->len > 0 ? bind_union : bind_block)(binder, inner, select);
    binder_leave(binder);
}

/* Nothing passes inwards: a row with another value makes the comparison false. */
Term *bind_scalar(Binder *binder, const Site *site, const Select *select)
{
    Site inner = *site;
    Rows *rows = inner.rows = rows_new(binder, site);
    bind_branches(binder, inner, (Select *[]){(Select *)select}, 1, false);
    g_ptr_array_extend(site->reads, rows->outputs, NULL, NULL);
    if (rows->outputs->len != 1)
        return NULL;
    Term *value = rows->outputs->pdata[0];
    value->is_solid = value->is_never_null = value->is_always_null = false;
    fact_imply(value->present, rows->body);
    return value;
}

/* ---- The whole statement ---- */

static void add_labels(BoundQuery *query, const Rows *root)
{
    const Mapping *mapping = query->source->mapping;
    bool has_filter = mapping->field != NULL && template_has_filter(mapping->field);
    for (size_t key = 0; key < mapping->key_count; key++)
        has_filter |= template_has_filter(mapping->keys[key]);
    for (unsigned i = 0; i < root->outputs->len; i++) {
        Term *output = root->outputs->pdata[i];
        int input = mapping_find_input(mapping, output->name);
        if (input < 0 || !mapping->inputs[input].in_key || query->parts[input].is_label)
            continue;
        query->parts[input].is_label = true;
        g_ptr_array_set_size(query->parts[input].terms, 0);
        g_ptr_array_add(query->parts[input].terms, output);
        /* A NULL from an outer join gives no key, unless that has a default. */
        if (!output->is_solid && has_filter)
            continue;
        Fact *label = fact_add(query, root->home, FACT_PART, output, NULL);
        label->part = (size_t)input;
        label->is_label = true;
        if (!output->is_solid)
            fact_imply(label, output->present);
    }
}

/* Whether the column's value may decide, through an index, which rows come first. */
static bool may_order_rows(const Binder *binder, const Term *term)
{
    query_spend(binder->query, binder->orders->len);
    for (unsigned i = 0; i < binder->orders->len; i++)
        if (!g_ptr_array_find(binder->orders->pdata[i], term->use, NULL))
            return true;
    return false;
}

bool query_bind(BoundQuery *query, const QueryCatalog *catalog, GError **error)
{
    const QuerySource *source = query->source;
    Binder binder = {query, catalog, .reads = query_new_array(query), query_new_array(query),
                     query_new_array(query)};
    Site site = {source->select->tree, source->database, .context = fact_new(query, NULL)};
    Rows *root = rows_new(&binder, &site);
    bind_select(&binder, &site, site.tree->root, root);
    if (binder.error != NULL) {
        g_propagate_error(error, binder.error);
        return false;
    }
    if (source->gives_parts)
        add_labels(query, root);
    g_ptr_array_extend(binder.reads, root->outputs, NULL, NULL);
    if (query->has_state) /* a variable may carry any of them out */
        g_ptr_array_extend(binder.reads, binder.items, NULL, NULL);
    for (unsigned i = 0; i < binder.reads->len; i++) {
        Term *term = binder.reads->pdata[i];
        if (!term->is_read && term->reads != NULL)
            g_ptr_array_extend(binder.reads, term->reads, NULL, NULL);
        term->is_read = true;
    }
    for (unsigned i = 0; i < query->tests->len; i++) {
        Term *term = ((const Fact *)query->tests->pdata[i])->left;
        term->is_only_tested |= !term->is_read && !may_order_rows(&binder, term);
        term->is_read = true;
    }
    return true;
}
