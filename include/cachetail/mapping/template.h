/* The spelling of a key or of a hash field: "user:{id}:{email|lower}". See mapping.h for its use.
 */
#pragma once

#include "cachetail/base/bytes.h"

/* Every key of ours starts with it, and no mapping owns one that does. */
#define OWN_KEY_PREFIX "cachetail"

typedef struct Template Template;

typedef enum {
    TEMPLATE_KEY,
    TEMPLATE_FIELD, /* may be a bare placeholder */
} TemplateRole;

/* `stars` is how many the table pattern has, for {@N}. The error says what was probably meant. */
Template *template_parse(const char *text, TemplateRole role, size_t stars, GError **error);
void template_free(Template *template);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Template, template_free)

/* As written. */
const char *template_text(const Template *template);

/* Whether it has a {*}, so that it never gives an exact key. */
bool template_has_wildcard(const Template *template);

/* Whether a placeholder has a filter, so that two values may give one key. */
bool template_has_filter(const Template *template);

/* Whether it has {@database}, {@table} or {@N}. */
bool template_names_table(const Template *template);

/* Whether it spells the mapping's input number `input`. */
bool template_uses(const Template *template, size_t input);
