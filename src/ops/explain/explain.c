#include "cachetail/ops/explain.h"

#include "cachetail/target/sweep_control.h"
#include "explainer.h"

void explain_add_error(json_t *result, const GError *error)
{
    if (error != NULL)
        json_array_append_new(json_object_get(result, "errors"), jsonify_text(error->message));
}

json_t *explain_key(const Config *config, Bytes key)
{
    json_t *result = json_pack("{sn s[] sn sn sn sn sn s[]}", "key", "owners", "nearest", "redis",
                               "dead_letters", "history", "history_since", "errors");
    jsonify_bytes(result, "key", key);
    g_autoptr(Peeker) peeker = peeker_new(&config->redis);
    json_object_set_new(result, "redis", peeker_look(peeker, result, key, NO_FIELD));

    g_autoptr(GError) error = NULL;
    g_autoptr(Journal) journal = journal_open(config, JOURNAL_READ, &error);
    g_autoptr(Pb__Record) shapes = journal != NULL ? sweep_shapes_read(journal, &error) : NULL;
    explain_owners(result, config, shapes, key);
    if (shapes != NULL)
        explain_history(result, journal, key, &error);
    explain_add_error(result, error);
    return result;
}
