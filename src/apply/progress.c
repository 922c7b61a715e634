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

static Pb__Progress *blank_progress(char *journal)
{
    Pb__Progress blank = PB__PROGRESS__INIT;
    blank.journal = journal;
    g_autofree uint8_t *packed = g_malloc(pb__progress__get_packed_size(&blank) + 1);
    return pb__progress__unpack(NULL, pb__progress__pack(&blank, packed), packed);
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
