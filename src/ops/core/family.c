/* A family's shape: as text, as a glob, and as a pattern that cuts a key. */
#include "cachetail/ops/family.h"

#include "cachetail/mapping/glob.h"

static const char *const labels[] = {
    [ATOM_INTEGER] = "integer", [ATOM_HEX] = "hex",     [ATOM_UUID] = "uuid", [ATOM_DATE] = "date",
    [ATOM_ADDRESS] = "address", [ATOM_EMAIL] = "email", [ATOM_TEXT] = "text",
};

static char *write_shape(const GArray *atoms)
{
    g_autoptr(GString) shape = g_string_new(NULL);
    for (unsigned i = 0; i < atoms->len; i++) {
        const Atom *atom = &g_array_index(atoms, Atom, i);
        if (!atom_is_variable(atom->kind))
            bytes_append(shape, atom->text);
        else if (atom->kind == ATOM_HEX)
            g_string_append_printf(shape, "<%zu hex>", atom->text.len);
        else
            g_string_append_printf(shape, "<%s>", labels[atom->kind]);
    }
    return bytes_printable(bytes_of_string(shape));
}

Family *family_new(const GArray *atoms)
{
    Family *family = g_new(Family, 1);
    *family = (Family){g_array_copy((GArray *)atoms), write_shape(atoms),
                       g_array_new(FALSE, FALSE, sizeof(unsigned))};
    return family;
}

void family_free(Family *family)
{
    g_array_unref(family->atoms);
    g_array_unref(family->members);
    g_free(family->shape);
    g_free(family);
}

/* With ? for each byte that the configuration cannot hold. */
static void append_literal(GString *glob, Bytes text)
{
    bool is_text = bytes_is_utf8(text);
    for (size_t i = 0; i < text.len; i++)
        if (g_ascii_iscntrl(text.data[i]) || (text.data[i] > 0x7f && !is_text))
            g_string_append_c(glob, '?');
        else
            glob_append_escaped(glob, bytes_of(text.data + i, 1));
}

GString *family_glob(const Family *family)
{
    GString *glob = g_string_new(NULL);
    bool has_word = false;
    for (unsigned i = 0; i < family->atoms->len; i++) {
        const Atom *atom = &g_array_index(family->atoms, Atom, i);
        has_word |= atom->kind == ATOM_WORD || atom->kind == ATOM_RANDOM;
        if (!atom_is_variable(atom->kind))
            append_literal(glob, atom->text);
        else if (has_word || atom->kind == ATOM_TEXT)
            g_string_append_c(glob, '*');
        else if (atom->kind == ATOM_EMAIL)
            g_string_append(glob, "*@*");
        else if (atom->kind == ATOM_UUID)
            g_string_append(glob, "????????"
                                  "-????"
                                  "-????"
                                  "-????"
                                  "-????????????");
        else if (atom->kind != ATOM_HEX)
            g_string_append(glob, atom->kind == ATOM_ADDRESS ? "[0-9f]*" : "[0-9]*");
        else
            for (size_t digit = 0; digit < atom->text.len; digit++)
                g_string_append_c(glob, '?');
    }
    return glob;
}

/* How much of `rest` an atom other than free text takes; 0 if it does not fit. */
static size_t measure(const Atom *atom, Bytes rest)
{
    if (!atom_is_variable(atom->kind))
        return bytes_start_with(rest, atom->text) ? atom->text.len : 0;
    size_t digits = 0;
    while (digits < rest.len && g_ascii_isdigit(rest.data[digits]))
        digits++;
    if (atom->kind == ATOM_INTEGER || rest.len == 0)
        return digits;
    Atom found = atom_read(rest);
    bool fits =
        found.kind == atom->kind && (found.kind != ATOM_HEX || found.text.len == atom->text.len);
    return fits ? found.text.len : 0;
}

/* As a glob is matched: only the latest free text ever has to grow. */
bool family_cut(const Family *family, Bytes key, size_t cuts[MOST_ATOMS + 1])
{
    const Atom *atoms = (const Atom *)(void *)family->atoms->data;
    size_t count = family->atoms->len, after_text = 0;
    cuts[0] = 0;
    for (size_t i = 0; i < count || cuts[i] < key.len;) {
        bool is_text = i < count && atoms[i].kind >= ATOM_EMAIL;
        size_t len = i < count && !is_text ? measure(&atoms[i], bytes_after(key, cuts[i])) : 0;
        if (is_text || len > 0) {
            cuts[i + 1] = cuts[i] + len;
            i++;
            after_text = is_text ? i : after_text;
        } else if (after_text > 0 && cuts[after_text] < key.len) {
            i = after_text;
            cuts[i]++;
        } else {
            return false;
        }
    }
    return true;
}
