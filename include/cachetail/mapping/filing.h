/* How the keys of one template are filed, so that a change finds its own among many. A key has one
 * or more places, which are texts. A change has one place, and each of its keys has a place that
 * starts with that. A Filing is immutable, so threads may share it. */
#pragma once

#include "cachetail/binlog/folding.h"
#include "cachetail/mapping/owner.h"

/* Places are cut to this length. */
#define LONGEST_PLACE 255

typedef struct {
    const Mapping *mapping;
    const Template *template;
    KeyOwner *keys; /* with columns of any type */
    /* The fixed text before the first column, if a {*} comes earlier. Otherwise empty. */
    Bytes anchor;
    GString *fixed; /* all its fixed text */
    /* Each of its keys starts with one of these, and none is empty. There may be none. */
    char **prefixes;
} Filing;

/* Of Filing: one for each key of each mapping. `mappings` must outlive it. */
GPtrArray *filings_new(const GPtrArray *mappings);

/* Why Redis cannot be asked to report the template's keys, or NULL. */
const char *filing_obstacle(const Filing *filing);

/* The index of the narrowest that has all of a sweep's keys, or -1. */
int filings_find(const GPtrArray *filings, const KeyOwner *keys);

/* The same for an exact key of a mapping, among the templates without {*}. */
int filings_find_key(const GPtrArray *filings, const char *mapping, Bytes key);

/* Whether a sweep stands for a changed row, and knows all of its keys but their {*}. */
bool sweep_lacks_only_wildcards(const Pb__Sweep *sweep);

/* Whether folding changes nothing in a key of the template but its fixed text. */
bool filing_is_folded(const Filing *filing, Folding folding, Bytes key, GString *scratch);

/* for (KeyPlaces places = filing_places(...); filing_next_place(&places);) use(places.place);
 * `filing` may be NULL, for a key's whole text. The places lie in `scratch`. */
typedef struct {
    Bytes place;
    Bytes anchor;
    Bytes rest;
    bool has_ended;
} KeyPlaces;

KeyPlaces filing_places(const Filing *filing, Folding folding, Bytes key, GString *scratch);
bool filing_next_place(KeyPlaces *places);

/* Replaces the contents of `place`. The shape must be among the filing's, unless that is NULL, and
 * `folding` must include its own. */
void filing_place_shape(const Filing *filing, Folding folding, const Pb__Shape *shape,
                        GString *place);
