#include "cachetail/journal/publish.h"

bool batch_publish(const Batch *batch, Journal *journal, Pb__Record__Kind kind,
                   const Pb__Position *position, int64_t time, GError **error)
{
    Pb__Record header = PB__RECORD__INIT;
    header.kind = kind;
    header.position = (Pb__Position *)position;
    header.time = time;
    g_autoptr(PackedRecords) records = batch_cut(batch, &header, journal_partitions(journal));
    return journal_append(journal, records->entries, records->count, error);
}
