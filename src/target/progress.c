#include "cachetail/target/progress.h"

#include "cachetail/base/message.h"

char *progress_name(unsigned partition)
{
    return g_strdup_printf("progress/%u", partition);
}

char *progress_watermark_key(const Config *config, unsigned partition, const Topology *topology,
                             size_t node)
{
    g_autofree char *name = g_strdup_printf("watermark/%s/%u", config->name, partition);
    return topology_own_key(topology, node, name);
}

void progress_free(Pb__Progress *progress)
{
    if (progress != NULL)
        pb__progress__free_unpacked(progress, NULL);
}

void progress_append(GByteArray *packed, const Pb__Progress *progress)
{
    g_autoptr(GBytes) piece = message_pack(&progress->base);
    g_byte_array_append(packed, g_bytes_get_data(piece, NULL), g_bytes_get_size(piece));
}

static Pb__Progress *unpack(GBytes *packed)
{
    return pb__progress__unpack(NULL, g_bytes_get_size(packed), g_bytes_get_data(packed, NULL));
}

static Pb__Progress *blank_progress(char *journal)
{
    Pb__Progress blank = PB__PROGRESS__INIT;
    blank.journal = journal;
    g_autoptr(GBytes) packed = message_pack(&blank.base);
    return unpack(packed);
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
    g_autoptr(Pb__Progress) stored = unpack(value);
    if (stored != NULL && g_str_equal(stored->journal, journal_id(journal)))
        *progress = g_steal_pointer(&stored);
    else
        *progress = blank_progress(stored != NULL ? stored->journal : "");
    return true;
}
