#include "cachetail/apply/progress.h"

char *progress_name(unsigned partition)
{
    return g_strdup_printf("progress/%u", partition);
}

void progress_free(Pb__Progress *progress)
{
    if (progress != NULL)
        pb__progress__free_unpacked(progress, NULL);
}

void progress_append(GByteArray *packed, const Pb__Progress *progress)
{
    size_t start = packed->len;
    g_byte_array_set_size(packed, start + pb__progress__get_packed_size(progress));
    if (packed->len > start)
        pb__progress__pack(progress, packed->data + start);
}

static Pb__Progress *blank_progress(char *journal)
{
    Pb__Progress blank = PB__PROGRESS__INIT;
    blank.journal = journal;
    g_autoptr(GByteArray) packed = g_byte_array_sized_new(64);
    progress_append(packed, &blank);
    return pb__progress__unpack(NULL, packed->len, packed->data);
}

bool progress_load(Journal *journal, unsigned partition, Pb__Progress **progress, GError **error)
{
    g_autofree char *name = progress_name(partition);
    g_autoptr(GBytes) value = NULL;
    if (!journal_get(journal, name, &value, error))
        return false;
    *progress = NULL;
    if (value == NULL)
        return true;
    g_autoptr(Pb__Progress) stored =
        pb__progress__unpack(NULL, g_bytes_get_size(value), g_bytes_get_data(value, NULL));
    if (stored != NULL && g_str_equal(stored->journal, journal_id(journal)))
        *progress = g_steal_pointer(&stored);
    else
        *progress = blank_progress(stored != NULL ? stored->journal : "");
    return true;
}
