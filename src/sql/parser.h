/* What the files that parse a SELECT share. After a failure the parser stays at the end of the
 * text, and each function still returns a node, so that none has to check. */
#pragma once

#include "cachetail/sql/select.h"

typedef struct {
    SelectTree *tree;
    const Token *token;
    const Token *end;
    unsigned depth;
    GError *error;
} SelectParser;

/* ---- parser.c ---- */

/* Both last as long as the tree. */
#define PARSER_NEW(parser, type) ((type *)parser_keep(parser, g_new0(type, 1)))
void *parser_keep(SelectParser *parser, void *block);
GPtrArray *parser_new_array(SelectParser *parser);

size_t parser_place(const SelectParser *parser);
void parser_next(SelectParser *parser);
void parser_fail(SelectParser *parser, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* `choices` is as for token_is_any(). */
bool parser_is(const SelectParser *parser, const char *choices);
bool parser_is_pair(const SelectParser *parser, const char *first, const char *second);
bool parser_accept(SelectParser *parser, const char *choices);
bool parser_accept_pair(SelectParser *parser, const char *first, const char *second);
void parser_expect(SelectParser *parser, const char *word);

/* Each recursion lies between these. The first fails past the limit. */
bool parser_enter(SelectParser *parser);
void parser_leave(SelectParser *parser);

/* Up to the bracket that closes this level. No SELECT or placeholder may hide there. */
void parser_skip_to_close(SelectParser *parser);

bool parser_is_at_name(const SelectParser *parser);
const char *parser_take_name(SelectParser *parser);

/* Whether a SELECT starts here, and not an expression or a join that starts with one. */
bool parser_is_at_select(const SelectParser *parser);

/* ---- parse_expression.c ---- */

Expression *parse_expression(SelectParser *parser);

/* A list with commas, each perhaps with ASC or DESC. */
void parse_expressions(SelectParser *parser, GPtrArray *list);

/* A name, or a definition in brackets. */
Window *parse_window(SelectParser *parser);

/* ---- parse_select.c ---- */

Select *parse_select(SelectParser *parser);
