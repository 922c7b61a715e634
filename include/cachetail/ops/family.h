/* Groups keys into families, as a person would: "user:<integer>:orders". No I/O.
 *
 * A key may be a secret, so no shape is a whole key. A key's last word is in a shape only if other
 * keys end in it too, and text that looks random only if many keys have it in their prefix. */
#pragma once

#include "cachetail/ops/words.h"

#define MOST_ATOMS 64    /* in a shape */
#define LONGEST_KEY 4096 /* that may be given here */

typedef struct {
    /* Of Atom. The text of a variable is that of some key, and must not be shown. */
    GArray *atoms;
    char *shape;     /* safe to print */
    GArray *members; /* of unsigned: the numbers of its keys */
} Family;

/* Puts each of `keys` in one family, whatever their order. `names` are those of the tables, from
 * words_add_table(). The array owns the families, which point into `keys`. The largest is first. */
GPtrArray *families_group(const KeySet *keys, const KeySet *names);

/* Of a copy of `atoms`, with no members. */
Family *family_new(const GArray *atoms);
void family_free(Family *family);

/* Whether the key has the family's shape. If so, atom number N lies from cuts[N] to cuts[N + 1]. */
bool family_cut(const Family *family, Bytes key, size_t cuts[MOST_ATOMS + 1]);

/* A Redis glob that matches all of its keys, and perhaps others. The caller frees it. */
GString *family_glob(const Family *family);
