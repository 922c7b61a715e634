/* Keys are read from the left, a head at a time. Those with the same head, numbers and the like
 * aside, go on together if it looks like a name that a programmer chose. If it looks like data, it
 * becomes <text>. */
#include "cachetail/ops/family.h"

#define MANY_KEYS 16     /* make a head common */
#define MOST_COMMON 40   /* more common heads than this at one place are data */
#define MOST_RARE 20     /* and so are more rare ones than this */
#define FEW_PREFIXES 6   /* that may be names, where the separator is often part of data */
#define SAME_TAILS 6     /* so many heads before one word are data: ann:orders, bob:orders */
#define SHARED_PREFIX 10 /* keys that make a number, or random text, part of their prefix */
#define MOST_RESTARTS 3
#define MOST_STOPS 8 /* that are tried for the end of a text */

/* The ways to find a head, in the order in which they are tried. */
typedef enum {
    HEAD_TO_COLON,
    HEAD_TO_PUNCTUATION,
    HEAD_TO_DASH,        /* or underscore */
    HEAD_WITHOUT_DIGITS, /* as the first, but "user17" is a word and a number */
    HEAD_WAYS,
} HeadWay;

/* What is left of a key. */
typedef struct {
    Bytes text;
    unsigned number;
} KeyRest;

typedef struct {
    Bytes text;
    size_t atom_count;
    size_t letters;
    bool has_variable;
    bool is_random;
    bool is_jumbled;
    bool is_last;  /* nothing follows it */
    bool is_email; /* or the start of one */
} KeyHead;

/* The keys with one head. */
typedef struct {
    KeyHead head; /* of one of them */
    unsigned count;
    unsigned before_common_tail;
    bool is_constant; /* its variables have one value */
    GArray *rests;    /* of KeyRest, if the head is a name */
} HeadGroup;

typedef struct {
    const KeySet *names;
    GArray *atoms; /* of the shape so far */
    GHashTable *by_shape;
    GPtrArray *families;
    GString *pattern; /* scratch */
} Grouping;

/* What the shape so far says of the next head. */
typedef struct {
    bool has_word;
    bool has_variable;
    bool has_state_word;
    unsigned texts;
    uint8_t separator; /* its last byte */
} HeadContext;

static void group(Grouping *grouping, GArray *rests);

static GArray *rests_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(KeyRest));
}

/* ---- Heads ---- */

static HeadWay first_way_to(uint8_t separator)
{
    if (separator == ':' || separator == '|')
        return HEAD_TO_COLON;
    return separator == '_' || separator == '-' ? HEAD_TO_DASH : HEAD_TO_PUNCTUATION;
}

static size_t measure_to_colon(Bytes text)
{
    size_t len = 0;
    while (len < text.len && first_way_to(text.data[len]) != HEAD_TO_COLON)
        len++;
    return len;
}

static bool is_email(Bytes text)
{
    const uint8_t *at = text.len > 0 ? memchr(text.data, '@', text.len) : NULL;
    return at != NULL && at > text.data &&
           memchr(at, '.', text.len - (size_t)(at - text.data)) != NULL;
}

/* The next atom of a head. */
static Atom read_atom(Bytes rest, HeadWay way)
{
    Atom atom = atom_read(rest);
    if (way != HEAD_WITHOUT_DIGITS || (atom.kind != ATOM_WORD && atom.kind != ATOM_RANDOM))
        return atom;
    size_t letters = atom.text.len;
    while (letters > 0 && g_ascii_isdigit(atom.text.data[letters - 1]))
        letters--;
    bool is_glued = letters > 0 && letters < atom.text.len &&
                    atom_read(bytes_after(rest, letters)).kind == ATOM_INTEGER;
    Atom word = is_glued ? atom_read(bytes_of(rest.data, letters)) : atom;
    return word.kind == ATOM_WORD ? word : atom;
}

/* Sets `pattern` to what heads of one group share. */
static KeyHead read_head(Bytes rest, HeadWay way, GString *pattern)
{
    KeyHead head = {.text = bytes_of(rest.data, 0),
                    .is_email = is_email(bytes_of(rest.data, measure_to_colon(rest)))};
    HeadWay reach = way == HEAD_WITHOUT_DIGITS ? HEAD_TO_COLON : way;
    g_string_truncate(pattern, 0);
    for (bool has_ended = false; !has_ended && head.text.len < rest.len; head.atom_count++) {
        Atom atom = read_atom(bytes_after(rest, head.text.len), way);
        head.text.len += atom.text.len;
        bytes_append(pattern, bytes_of(&(uint8_t){atom.kind}, 1));
        if (!atom_is_variable(atom.kind))
            bytes_append(pattern, atom.text);
        else if (atom.kind == ATOM_HEX)
            bytes_append(pattern, bytes_of(&atom.text.len, sizeof atom.text.len));
        head.has_variable |= atom_is_variable(atom.kind);
        head.is_random |= atom.kind == ATOM_RANDOM;
        head.is_jumbled |= atom.kind == ATOM_WORD && word_is_jumbled(atom.text);
        head.letters += atom.kind == ATOM_WORD || atom.kind == ATOM_RANDOM ? atom.text.len : 0;
        has_ended = atom.kind == ATOM_SEPARATOR && first_way_to(*atom.text.data) <= reach;
    }
    head.is_last = head.text.len == rest.len;
    bytes_append(pattern, bytes_of((bool[]){head.is_last, head.is_email}, 2));
    return head;
}

static HeadContext read_context(const GArray *atoms)
{
    HeadContext context = {0};
    for (unsigned i = 0; i < atoms->len; i++) {
        const Atom *atom = &g_array_index(atoms, Atom, i);
        context.has_word |= atom->kind == ATOM_WORD;
        context.has_variable |= atom_is_variable(atom->kind);
        context.has_state_word |=
            atom->kind == ATOM_WORD && words_find_state(atom->text, NULL).kind != NULL;
        context.texts += atom->kind >= ATOM_EMAIL;
        context.separator = atom->kind == ATOM_SEPARATOR ? *atom->text.data : 0;
    }
    return context;
}

/* ---- Which heads are names ---- */

/* All the heads at one place. */
typedef struct {
    HeadWay way;
    HeadContext context;
    GArray *groups;     /* of HeadGroup */
    unsigned *group_of; /* for each rest */
    unsigned keys;
    bool has_named_siblings;
    unsigned loners; /* keys whose heads no other has */
    unsigned tokens; /* those of them that look random */
    unsigned common; /* groups with words that could be names */
    unsigned rare;
} HeadCensus;

static HeadGroup *group_at(const HeadCensus *census, size_t number)
{
    return &g_array_index(census->groups, HeadGroup, number);
}

static unsigned *count_for(KeySet *set, GArray *counts, Bytes text)
{
    size_t number = key_set_add(set, text);
    g_array_set_size(counts, (unsigned)set->count);
    return &g_array_index(counts, unsigned, number);
}

static void count_tails(Grouping *grouping, HeadCensus *census, const GArray *rests)
{
    KeySet tails = {0}, pairs = {0};
    g_autoptr(GArray) heads_before = g_array_new(FALSE, TRUE, sizeof(unsigned));
    for (int round = 0; round < 2; round++) {
        for (unsigned i = 0; i < rests->len; i++) {
            Bytes rest = g_array_index(rests, KeyRest, i).text;
            HeadGroup *owner = group_at(census, census->group_of[i]);
            if (owner->head.is_last || owner->head.letters == 0)
                continue;
            rest = bytes_after(rest, read_head(rest, census->way, grouping->pattern).text.len);
            if (read_head(rest, census->way, grouping->pattern).letters == 0)
                continue;
            KeyMember pair = {bytes_of_string(grouping->pattern), .tag = census->group_of[i]};
            unsigned *heads = count_for(&tails, heads_before, pair.key);
            size_t known = pairs.count;
            *heads += key_set_add_member(&pairs, &pair) == known;
            owner->before_common_tail += round == 1 && *heads >= SAME_TAILS;
        }
    }
    key_set_clear(&tails);
    key_set_clear(&pairs);
}

/* Whether its text alone rules a head out. */
static bool must_be_data(const HeadCensus *census, const HeadGroup *group)
{
    const KeyHead *head = &group->head;
    bool is_prefix = census->way == HEAD_TO_PUNCTUATION || census->way == HEAD_TO_DASH;
    if (is_prefix)
        return head->is_last || group->count == 1 ||
               (head->is_email && (head->letters == 0 || head->has_variable ||
                                   memchr(head->text.data, '@', head->text.len) != NULL));
    return head->is_email || (head->is_last && !head->has_variable && group->count == 1);
}

/* Whether other families have a name at this place, which ends as the one before it does. Beside
 * v3-a-<integer> and v3-b-<integer>, the "c" of v3-c-red-shoes is a name too. */
static bool has_named_siblings(const Grouping *grouping, uint8_t separator)
{
    size_t depth = grouping->atoms->len, count = 0;
    for (unsigned i = 0; i < grouping->families->len && count < 2; i++) {
        const Family *family = grouping->families->pdata[i];
        const Atom *atoms = (const Atom *)(void *)family->atoms->data;
        bool is_sibling = family->atoms->len > depth + 2 && family->members->len >= MANY_KEYS &&
                          atoms[depth].kind == ATOM_WORD &&
                          bytes_equal(atoms[depth + 1].text, bytes_of(&separator, 1));
        for (size_t j = 0; is_sibling && j < depth; j++) {
            const Atom *own = &g_array_index(grouping->atoms, Atom, j);
            is_sibling = own->kind == atoms[j].kind &&
                         (atom_is_variable(own->kind) || bytes_equal(own->text, atoms[j].text));
        }
        count += is_sibling;
    }
    return count == 2;
}

static void take_census(Grouping *grouping, HeadCensus *census, const GArray *rests)
{
    KeySet patterns = {0};
    for (unsigned i = 0; i < rests->len; i++) {
        KeyHead head =
            read_head(g_array_index(rests, KeyRest, i).text, census->way, grouping->pattern);
        census->group_of[i] = (unsigned)key_set_add(&patterns, bytes_of_string(grouping->pattern));
        if (census->group_of[i] == census->groups->len)
            g_array_append_vals(census->groups, &(HeadGroup){head, .is_constant = true}, 1);
        HeadGroup *group = group_at(census, census->group_of[i]);
        group->count++;
        group->is_constant &= bytes_equal(group->head.text, head.text);
    }
    key_set_clear(&patterns);
    unsigned last_words = 0;
    for (unsigned i = 0; i < census->groups->len; i++) {
        const HeadGroup *group = group_at(census, i);
        bool has_letters = group->head.letters > 0;
        bool counts = has_letters && !(group->head.is_last && must_be_data(census, group));
        census->loners += has_letters && group->count == 1;
        census->tokens += group->head.is_random && group->count == 1;
        census->common += counts && group->count >= MANY_KEYS;
        census->rare += counts && group->count < MANY_KEYS && !group->head.is_random;
        last_words += !counts && has_letters && !group->head.is_random && !group->head.is_email;
    }
    /* Beside user:ann and a crowd like it, the "bob" of user:bob:lock is no name either. */
    if (census->way == HEAD_TO_COLON && census->context.has_word && last_words > 5 * MOST_RARE)
        census->rare += last_words;
    if (census->groups->len >= SAME_TAILS)
        count_tails(grouping, census, rests);
}

/* Whether heads of this kind are likelier to be names than the start of a slug or of a login. */
static bool is_structural(const HeadCensus *census, const KeyHead *head)
{
    uint8_t end = head->text.data[head->text.len - 1];
    bool are_few = census->common + census->rare <= FEW_PREFIXES;
    switch (census->way) {
    case HEAD_TO_COLON:
        return true;
    case HEAD_WITHOUT_DIGITS:
        return !census->context.has_word || head->letters <= 2 || are_few;
    default:
        if (!census->context.has_word)
            return true;
        if (census->has_named_siblings && end == census->context.separator)
            return true;
        return !(head->is_email && (end == '.' || end == '_' || end == '+')) && end != '-' &&
               end != ' ' && (end != '_' || census->context.separator == '_' || are_few);
    }
}

static bool is_name(const Grouping *grouping, const HeadCensus *census, const HeadGroup *group)
{
    const KeyHead *head = &group->head;
    const HeadContext *context = &census->context;
    if (must_be_data(census, group) || grouping->atoms->len + head->atom_count >= MOST_ATOMS)
        return false;
    if (head->letters == 0) /* unless it is one of many texts, and only happens to be a number */
        return census->way == HEAD_TO_COLON ? group->count * 20 >= census->loners
                                            : group->count >= 5 && group->count * 5 >= census->keys;
    if (head->is_random)
        return group->count >= SHARED_PREFIX && !head->is_last && !context->has_variable &&
               !context->has_state_word && words_find_state(head->text, NULL).kind == NULL &&
               (census->groups->len == 1 || (!context->has_word && census->common <= FEW_PREFIXES));
    bool may_be_token = head->is_jumbled || (context->has_state_word && head->atom_count > 2) ||
                        (context->has_word && census->tokens > 5 * group->count &&
                         (head->is_last || census->way != HEAD_TO_COLON));
    if (may_be_token && group->count < 3)
        return false;
    if (group->count >= 5 && group->count * 3 >= census->keys)
        return true;
    bool is_common = group->count >= MANY_KEYS;
    if (!is_structural(census, head) || (census->way == HEAD_WITHOUT_DIGITS && group->count < 3))
        return false;
    bool are_few = is_common ? census->common <= MOST_COMMON
                             : census->rare <= MOST_RARE && census->common <= MOST_COMMON;
    bool shares_tail =
        group->before_common_tail * 2 > group->count && (context->has_word || !is_common);
    if (are_few && !shares_tail)
        return true;
    words_join(head->text, grouping->pattern);
    return group->count > 1 &&
           (key_set_find(grouping->names, bytes_of_string(grouping->pattern)) != SIZE_MAX ||
            (census->way == HEAD_TO_COLON && head->atom_count <= 2 &&
             words_find_state(head->text, NULL).is_certain));
}

/* Such as Django's version, in ":1:". */
static bool is_fixed(const HeadContext *context, const HeadGroup *group)
{
    if (!group->is_constant || group->head.is_last || context->has_variable ||
        context->has_state_word || words_find_state(group->head.text, NULL).kind != NULL)
        return false;
    return group->count >= SHARED_PREFIX
               ? group->head.text.len <= 4 || !context->has_word
               : group->head.text.len == 2 && context->separator == ':' && !context->has_word;
}

/* NOLINTNEXTLINE(misc-no-recursion): each level adds an atom, and those are limited */
static void follow_name(Grouping *grouping, const HeadCensus *census, const HeadGroup *named)
{
    unsigned before = grouping->atoms->len;
    bool is_literal = is_fixed(&census->context, named);
    for (Bytes rest = named->head.text; rest.len > 0;) {
        Atom atom = read_atom(rest, census->way);
        rest = bytes_after(rest, atom.text.len);
        if (is_literal && atom_is_variable(atom.kind))
            atom.kind = ATOM_RANDOM;
        g_array_append_val(grouping->atoms, atom);
    }
    group(grouping, named->rests);
    g_array_set_size(grouping->atoms, before);
}

/* Groups the keys whose heads are names, and takes them out of `rests`. False if there are none. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool take_names(Grouping *grouping, GArray *rests, HeadWay way)
{
    g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(HeadGroup));
    g_autofree unsigned *group_of = g_new(unsigned, rests->len);
    HeadCensus census = {way, read_context(grouping->atoms), groups, group_of, .keys = rests->len};
    census.has_named_siblings = has_named_siblings(grouping, census.context.separator);
    take_census(grouping, &census, rests);
    for (unsigned i = 0; i < groups->len; i++)
        if (is_name(grouping, &census, group_at(&census, i)))
            group_at(&census, i)->rests = rests_new();
    unsigned left = 0;
    for (unsigned i = 0; i < rests->len; i++) {
        KeyRest rest = g_array_index(rests, KeyRest, i);
        GArray *named = group_at(&census, group_of[i])->rests;
        if (named == NULL) {
            g_array_index(rests, KeyRest, left++) = rest;
            continue;
        }
        rest.text = bytes_after(rest.text, read_head(rest.text, way, grouping->pattern).text.len);
        g_array_append_val(named, rest);
    }
    g_array_set_size(rests, left);
    for (unsigned i = 0; i < groups->len; i++) {
        g_autoptr(GArray) named = group_at(&census, i)->rests;
        if (named != NULL)
            follow_name(grouping, &census, group_at(&census, i));
    }
    return left < census.keys;
}

/* ---- Text ---- */

/* The places where a text could end before the next colon: "_page_2" in "cat_shoes_page_2". */
static size_t list_stops(Bytes rest, uint8_t separator, size_t *stops)
{
    size_t count = 0, end = measure_to_colon(rest);
    const uint8_t *at_sign = memchr(rest.data, '@', end);
    for (size_t at = at_sign != NULL ? (size_t)(at_sign - rest.data) : 1;
         at < end && count < MOST_STOPS; at++) {
        uint8_t byte = rest.data[at];
        bool is_as_before = byte == separator && byte != 0 && (byte != '.' || at_sign == NULL);
        if (is_as_before || (byte != 0 && strchr("/#?&,;)]}", byte) != NULL))
            stops[count++] = at;
    }
    return count;
}

/* Sets the length of each key's text. It ends early only where many others go on alike. */
static void measure_texts(Grouping *grouping, const GArray *rests, size_t *lengths)
{
    HeadContext context = read_context(grouping->atoms);
    bool takes_all = context.texts >= 2 || grouping->atoms->len + 2 >= MOST_ATOMS;
    KeySet endings = {0};
    g_autoptr(GArray) counts = g_array_new(FALSE, TRUE, sizeof(unsigned));
    for (int round = 0; round < 2; round++) {
        for (unsigned i = 0; i < rests->len; i++) {
            Bytes rest = g_array_index(rests, KeyRest, i).text;
            lengths[i] =
                takes_all || measure_to_colon(rest) == 0 ? rest.len : measure_to_colon(rest);
            size_t stops[MOST_STOPS];
            for (size_t j = takes_all ? 0 : list_stops(rest, context.separator, stops); j-- > 0;) {
                read_head(bytes_after(rest, stops[j]), HEAD_TO_COLON, grouping->pattern);
                unsigned *count = count_for(&endings, counts, bytes_of_string(grouping->pattern));
                *count += round == 0;
                if (*count >= 3 && *count * 5 >= rests->len)
                    lengths[i] = stops[j];
            }
        }
    }
    key_set_clear(&endings);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void take_texts(Grouping *grouping, const GArray *rests)
{
    g_autofree size_t *lengths = g_new(size_t, rests->len);
    measure_texts(grouping, rests, lengths);
    for (AtomKind kind = ATOM_EMAIL; kind <= ATOM_TEXT; kind++) {
        g_autoptr(GArray) alike = rests_new();
        for (unsigned i = 0; i < rests->len; i++) {
            KeyRest rest = g_array_index(rests, KeyRest, i);
            if (is_email(bytes_of(rest.text.data, lengths[i])) != (kind == ATOM_EMAIL))
                continue;
            rest.text = bytes_after(rest.text, lengths[i]);
            g_array_append_val(alike, rest);
        }
        g_array_append_vals(grouping->atoms, &(Atom){.kind = kind}, 1);
        group(grouping, alike);
        g_array_set_size(grouping->atoms, grouping->atoms->len - 1);
    }
}

/* ---- Families ---- */

static Family *find_family(Grouping *grouping)
{
    Family *family = family_new(grouping->atoms);
    Family *known = g_hash_table_lookup(grouping->by_shape, family->shape);
    if (known != NULL) {
        family_free(family);
        return known;
    }
    g_hash_table_insert(grouping->by_shape, family->shape, family);
    g_ptr_array_add(grouping->families, family);
    return family;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void group(Grouping *grouping, GArray *rests)
{
    Family *family = NULL;
    unsigned left = 0;
    for (unsigned i = 0; i < rests->len; i++) {
        KeyRest rest = g_array_index(rests, KeyRest, i);
        if (rest.text.len > 0) {
            g_array_index(rests, KeyRest, left++) = rest;
            continue;
        }
        family = family != NULL ? family : find_family(grouping);
        g_array_append_val(family->members, rest.number);
    }
    g_array_set_size(rests, left);
    /* Once a crowd has gone, the heads that are left may be few enough to be names. */
    for (unsigned way = 0, restarts = 0; way < HEAD_WAYS && rests->len > 0;) {
        bool has_taken = take_names(grouping, rests, (HeadWay)way);
        way = has_taken && way != HEAD_TO_COLON && restarts++ < MOST_RESTARTS ? 0 : way + 1;
    }
    if (rests->len > 0)
        take_texts(grouping, rests);
}

static int largest_first(const void *a, const void *b)
{
    const Family *first = *(Family *const *)a, *second = *(Family *const *)b;
    if (first->members->len != second->members->len)
        return first->members->len > second->members->len ? -1 : 1;
    return strcmp(first->shape, second->shape);
}

GPtrArray *families_group(const KeySet *keys, const KeySet *names)
{
    g_autoptr(GArray) atoms = g_array_new(FALSE, FALSE, sizeof(Atom)), rests = rests_new();
    g_autoptr(GHashTable) by_shape = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) pattern = g_string_new(NULL);
    Grouping grouping = {names, atoms, by_shape,
                         g_ptr_array_new_with_free_func((GDestroyNotify)family_free), pattern};
    for (unsigned i = 0; i < keys->count; i++)
        g_array_append_vals(rests, &(KeyRest){key_set_at(keys, i), i}, 1);
    group(&grouping, rests);
    g_ptr_array_sort(grouping.families, largest_first);
    return grouping.families;
}
