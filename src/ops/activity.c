#include "cachetail/ops/activity.h"

#include "cachetail/base/jsonify.h"
#include "cachetail/binlog/position.h"
#include "cachetail/mapping/sweep.h"

json_t *activity_of_record(const JournalEntry *entry, const Pb__Record *record)
{
    g_autoptr(Position) position =
        record->position != NULL ? position_from_pb(record->position, NULL) : NULL;
    g_autofree char *text = position != NULL ? position_format(position) : NULL;
    return json_pack("{so so si sI sb}", "time", jsonify_time(record->time), "position",
                     jsonify_text(text), "partition", entry->partition, "offset",
                     (json_int_t)entry->offset, "replay", record->replay);
}

static json_t *activity_new(json_t *common, const char *kind, const char *mapping)
{
    json_t *activity = json_pack("{ss so}", "kind", kind, "mapping", jsonify_text(mapping));
    json_object_update(activity, common);
    return activity;
}

json_t *activity_of_key(json_t *common, const RecordKeys *keys)
{
    json_t *activity = activity_new(common, "key", keys->mapping);
    jsonify_bytes(activity, "key", keys->key);
    if (keys->field.data != NULL)
        jsonify_bytes(activity, "field", keys->field);
    return activity;
}

json_t *activity_of_sweep(json_t *common, const Pb__Sweep *sweep)
{
    json_t *activity = activity_new(common, "sweep", sweep->mapping);
    g_autofree char *shape = sweep_text(sweep);
    json_object_set_new(activity, "shape", jsonify_text(shape));
    json_object_set_new(activity, "reason", jsonify_text(sweep->reason));
    return activity;
}
