/* A small catalog in memory, for the tests and the fuzzer of the query compiler. */
#pragma once

#include "cachetail/query/compile.h"

/* Each column is "NAME TYPE [COLLATION]". After a name, ! is the primary key and ? may be NULL. */
static const struct {
    const char *name, *columns, *view;
} SHOP[] = {
    {"products",
     .columns = "id! int;category_id int;brand_id? int;name varchar(40) utf8mb4_general_ci;stock "
                "int;active tinyint;price decimal(8,2);deleted_at? datetime"},
    {"brands", .columns = "id! int;name varchar(40) utf8mb4_general_ci;owner_id? int"},
    {"reviews", .columns = "id! int;product_id int;user_id? int;stars int"},
    {"users",
     .columns = "id! bigint;email varchar(40) utf8mb4_general_ci;code varchar(9) utf8mb4_bin;bio? "
                "text utf8mb4_bin;state enum('new','old') utf8mb4_bin;settings json"},
    {"categories", .columns = "id! int;parent_id? int"},
    {"tags", .columns = "product_id int;label varchar(40) utf8mb4_unicode_ci"},
    {"odd", .columns = "id! int;at int;_id int;0bar int;2e int;x int"},
    {"stocked", .view = "select `p`.`id` AS `id`,`p`.`category_id` AS `category` from "
                        "`shop`.`products` `p` where (0 < `p`.`stock`)"},
    {"priced", .view = "select `shop`.`price`(`p`.`id`) AS `price` from `shop`.`products` `p`"},
    {"endless", .view = "select 1 from `shop`.`endless`"},
};

static inline GPtrArray *shop_columns(const char *text)
{
    GPtrArray *columns = columns_new();
    g_auto(GStrv) each = g_strsplit(text != NULL ? text : "", ";", -1);
    for (char **one = each; *one != NULL; one++) {
        g_auto(GStrv) words = g_strsplit(*one, " ", -1);
        g_autofree char *name = g_strndup(words[0], strcspn(words[0], "!?"));
        Column *type =
            column_new(name, words[1], words[2] != NULL ? "utf8mb4" : NULL, words[2], false);
        TableColumn *column = columns_add(columns, name, type);
        column->nullable = g_str_has_suffix(words[0], "?");
        column->is_sole_key = g_str_has_suffix(words[0], "!");
    }
    return columns;
}

static inline bool shop_find(void *data, const char *database, const char *name, QueryTable *table,
                             GError **error)
{
    static GPtrArray *columns[G_N_ELEMENTS(SHOP)];
    (void)data;
    for (size_t i = 0; g_str_equal(database, "shop") && i < G_N_ELEMENTS(SHOP); i++) {
        if (!g_str_equal(SHOP[i].name, name))
            continue;
        if (columns[i] == NULL)
            columns[i] = shop_columns(SHOP[i].columns);
        *table = (QueryTable){"shop", SHOP[i].name, columns[i], SHOP[i].view};
        return true;
    }
    return query_fail_access(database, name, TABLE_ABSENT, error);
}

static inline CompiledQuery *shop_compile(QuerySource source, GError **error)
{
    source.database = "shop";
    return query_compile(&source, &(QueryCatalog){.find = shop_find}, error);
}
