#include "cachetail/ops/subject.h"

#include "cachetail/mapping/mapping.h"

#define MOST_PARTS 24
#define MOST_WIDENINGS 3 /* words to the left of a variable that may belong to its value */
#define MOST_DIGESTS 20000
#define NUMBERS_TRIED 2000 /* under a digest; and if one of those is there: */
#define MOST_NUMBERS 1000000
#define VALUES_TRIED 3 /* before it is concluded that values do not hold the text of a digest */
#define VALUE_BYTES_TRIED 1024
#define LONGEST_DIGESTED 80

/* ---- Spellings ---- */

static const struct {
    const char *before;
    const char *after;
    size_t digest_length;
} spellings[] = {
    {"{", "}", 0},
    {"{", "|lower}", 0},
    {"{", "|upper}", 0},
    {"{", "|uuid}", 0},
    {"{", "|hex}", 0},
    {"{", "|hex|upper}", 0},
    {"{", "|replace:-:}", 0},
    {"{", "|md5}", 32},
    {"{", "|lower|md5}", 32},
    {"{({", "}:)|md5}", 32}, /* Django's fragments */
    {"{", "|sha1}", 40},
    {"{", "|lower|sha1}", 40},
    {"{", "|sha256}", 64},
    {"{", "|lower|sha256}", 64},
};

size_t spelling_count(void)
{
    return G_N_ELEMENTS(spellings);
}

char *spelling_placeholder(size_t spelling, const char *column)
{
    g_autoptr(GString) name = g_string_new(column);
    bool is_plain = column[strspn(column, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")] == '\0';
    g_string_replace(name, "`", "``", 0);
    const char *quote = is_plain ? "" : "`";
    return g_strconcat(spellings[spelling].before, quote, name->str, quote,
                       spellings[spelling].after, NULL);
}

/* It has a key for each spelling, which is that after a "k". */
static const Mapping *get_speller(void)
{
    static Mapping *speller;
    if (g_once_init_enter(&speller)) {
        Mapping *mapping = mapping_new("", table_pattern_new(), "", 0);
        for (size_t i = 0; i < spelling_count(); i++) {
            g_autofree char *placeholder = spelling_placeholder(i, "cell");
            g_autofree char *key = g_strconcat("k", placeholder, NULL);
            bool is_valid = mapping_add_key(mapping, key, NULL);
            g_assert(is_valid);
        }
        g_once_init_leave(&speller, mapping);
    }
    return speller;
}

void spelling_apply(size_t spelling, Bytes cell, GString *out)
{
    if (mapping_render(get_speller(), spelling, &(TableMatch){0}, &(Value){VALUE_KNOWN, cell},
                       g_string_truncate(out, 0), &(size_t){0}) == RENDERED_KEY)
        g_string_erase(out, 0, 1);
}

void part_fold(Bytes text, GString *out)
{
    bool is_ascii = true, is_binary = false;
    g_string_truncate(out, 0);
    for (size_t i = 0; i < text.len; i++) {
        is_ascii &= text.data[i] < 0x80;
        is_binary |= text.data[i] < ' ';
        if (text.data[i] != '-')
            g_string_append_c(out, g_ascii_tolower((char)text.data[i]));
    }
    if (is_binary || (!is_ascii && !bytes_is_utf8(text))) {
        g_string_truncate(out, 0);
        for (size_t i = 0; i < 2 * text.len; i++)
            g_string_append_c(out, "0123456789abcdef"[text.data[i / 2] >> (i % 2 ? 0 : 4) & 15]);
    } else if (!is_ascii) {
        g_autofree char *lower = g_utf8_strdown(out->str, (gssize)out->len);
        g_string_assign(out, lower);
    }
}

/* ---- Subjects ---- */

static void part_free(void *data)
{
    KeyPart *part = data;
    for (size_t i = 0; i < MOST_SPECIMENS; i++) {
        if (part->texts[i] == NULL)
            continue;
        g_string_free(part->texts[i], TRUE);
        g_string_free(part->folded[i], TRUE);
    }
    key_set_clear(&part->digests);
    g_free(part);
}

Subject *subject_new(const Family *family, const KeySet *keys)
{
    Subject *subject = g_new0(Subject, 1);
    subject->family = family;
    subject->keys = keys;
    subject->parts = g_ptr_array_new_with_free_func(part_free);
    subject->words = g_string_new(NULL);
    for (unsigned i = 0; i < family->atoms->len; i++) {
        const Atom *atom = &g_array_index(family->atoms, Atom, i);
        bytes_append(subject->words, atom_is_variable(atom->kind) ? bytes_of(" ", 1) : atom->text);
    }
    return subject;
}

void subject_free(Subject *subject)
{
    if (subject == NULL)
        return;
    for (size_t i = 0; i < subject->count; i++)
        value_text_clear(&subject->specimens[i].value);
    g_ptr_array_unref(subject->parts);
    g_string_free(subject->words, TRUE);
    if (subject->member_prefix != NULL)
        g_string_free(subject->member_prefix, TRUE);
    g_free(subject);
}

void subject_add(Subject *subject, Bytes key, ValueText value)
{
    Specimen specimen = {.key = key, .value = value};
    if (subject->count < MOST_SPECIMENS && family_cut(subject->family, key, specimen.cuts))
        subject->specimens[subject->count++] = specimen;
    else
        value_text_clear(&value);
}

/* ---- Parts ---- */

Bytes part_text(const Subject *subject, const KeyPart *part, size_t specimen)
{
    const Specimen *of = &subject->specimens[specimen];
    return bytes_of(of->key.data + of->cuts[part->from], of->cuts[part->to] - of->cuts[part->from]);
}

static void set_text(KeyPart *part, size_t specimen, Bytes text)
{
    part->texts[specimen] = g_string_new_len((const char *)text.data, (gssize)text.len);
    part->folded[specimen] = g_string_new(NULL);
    part_fold(text, part->folded[specimen]);
}

static KeyPart *add_part(Subject *subject, unsigned from, unsigned to)
{
    KeyPart *part = g_new(KeyPart, 1);
    *part = (KeyPart){.from = from, .to = to};
    KeySet seen = {0};
    for (size_t i = 0; i < subject->count; i++)
        key_set_add(&seen, part_text(subject, part, i));
    part->distinct = seen.count;
    key_set_clear(&seen);
    g_ptr_array_add(subject->parts, part);
    return part;
}

static void add_plain_part(Subject *subject, unsigned from, unsigned to)
{
    for (unsigned i = 0; i < subject->parts->len; i++) {
        const KeyPart *known = subject->parts->pdata[i];
        if ((known->from == from && known->to == to) || i + 1 == MOST_PARTS)
            return;
    }
    KeyPart *part = add_part(subject, from, to);
    for (size_t i = 0; i < subject->count; i++)
        set_text(part, i, part_text(subject, part, i));
}

bool part_try_digest(const Subject *subject, KeyPart *part, Bytes cell)
{
    bool has_capital = false;
    for (size_t i = 0; i < cell.len; i++)
        has_capital |= g_ascii_isupper(cell.data[i]);
    g_autoptr(GString) digest = g_string_sized_new(80);
    for (size_t i = 0; i < spelling_count(); i++) {
        if (spellings[i].digest_length != part_text(subject, part, 0).len ||
            (!has_capital && g_str_has_prefix(spellings[i].after, "|lower")))
            continue;
        spelling_apply(i, cell, digest);
        if (key_set_find(&part->digests, bytes_of_string(digest)) == SIZE_MAX)
            continue;
        for (size_t j = 0; j < subject->count; j++)
            if (part->texts[j] == NULL &&
                bytes_equal(bytes_of_string(digest), part_text(subject, part, j)))
                set_text(part, j, cell);
        return true;
    }
    return false;
}

static size_t count_texts(const Subject *subject, const KeyPart *part)
{
    size_t count = 0;
    for (size_t i = 0; i < subject->count; i++)
        count += part->texts[i] != NULL;
    return count;
}

static void try_value(const Subject *subject, KeyPart *part, size_t specimen)
{
    Bytes value = bytes_of_string(subject->specimens[specimen].value.text);
    for (size_t start = 0; start < MIN(value.len, VALUE_BYTES_TRIED); start++) {
        /* A length may come first, and be a letter. */
        if (!g_ascii_isalnum(value.data[start]) ||
            (start > 1 && g_ascii_isalnum(value.data[start - 1]) && value.data[start - 2] != 0))
            continue;
        for (size_t end = start; end < MIN(value.len, start + LONGEST_DIGESTED) &&
                                 value.data[end] >= ' ' && value.data[end] != '"';) {
            part_try_digest(subject, part, bytes_of(value.data + start, ++end - start));
            if (part->texts[specimen] != NULL)
                return;
        }
    }
}

static void add_digest_part(Subject *subject, unsigned atom)
{
    KeyPart *part = add_part(subject, atom, atom + 1);
    const GArray *members = subject->family->members;
    size_t cuts[MOST_ATOMS + 1];
    for (size_t i = 0; i < subject->count; i++)
        key_set_add(&part->digests, part_text(subject, part, i));
    for (unsigned i = 0; i < MIN(members->len, MOST_DIGESTS); i++) {
        Bytes key = key_set_at(subject->keys, g_array_index(members, unsigned, i));
        if (family_cut(subject->family, key, cuts))
            key_set_add(&part->digests,
                        bytes_of(key.data + cuts[atom], cuts[atom + 1] - cuts[atom]));
    }
    for (size_t i = 0; i < subject->count && (i < VALUES_TRIED || count_texts(subject, part) > 0);
         i++)
        if (part->texts[i] == NULL)
            try_value(subject, part, i);
    for (unsigned number = 0, end = NUMBERS_TRIED;
         number < end && count_texts(subject, part) < subject->count; number++) {
        char digits[16];
        g_snprintf(digits, sizeof digits, "%u", number);
        if (part_try_digest(subject, part, bytes_of_text(digits)))
            end = MAX(end, MIN(2 * number, MOST_NUMBERS));
    }
}

static bool may_be_inside_a_value(const Atom *atom)
{
    return atom->kind != ATOM_SEPARATOR ||
           (*atom->text.data >= ' ' && strchr(":|{}[],", *atom->text.data) == NULL);
}

void subject_find_parts(Subject *subject)
{
    const Atom *atoms = (const Atom *)(void *)subject->family->atoms->data;
    unsigned count = subject->count > 0 ? subject->family->atoms->len : 0;
    for (unsigned i = 0; i < count; i++)
        if (atom_is_variable(atoms[i].kind))
            add_plain_part(subject, i, i + 1);
    for (unsigned i = 0; i < count; i++) {
        if (!atom_is_variable(atoms[i].kind))
            continue;
        unsigned end = i + 1;
        while (end < count && may_be_inside_a_value(&atoms[end]))
            end++;
        for (unsigned from = i + 1, widened = 0;
             from-- > 0 && may_be_inside_a_value(&atoms[from]) && widened <= MOST_WIDENINGS;) {
            bool starts_a_path =
                atoms[from].kind == ATOM_SEPARATOR && *atoms[from].text.data == '/';
            if (from == 0 || (atoms[from].kind == ATOM_SEPARATOR && !starts_a_path))
                continue;
            widened++;
            add_plain_part(subject, from, i + 1);
            add_plain_part(subject, from, end);
        }
    }
    for (unsigned i = 0; i < count; i++) {
        size_t len = atoms[i].text.len;
        if (atoms[i].kind == ATOM_HEX && (len == 32 || len == 40 || len == 64))
            add_digest_part(subject, i);
    }
}
