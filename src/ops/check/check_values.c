/* Whether each value can be loaded. */
#include "cachetail/base/error.h"
#include "cachetail/value/loader.h"
#include "checker.h"

void check_values(Checker *checker)
{
    g_autoptr(Loader) loader = loader_new(checker->config, NULL);
    for (size_t i = 0; i < checker->mapping_count; i++) {
        const CheckedMapping *checked = &checker->mappings[i];
        if (checked->mapping->content == NULL || checked->shards->len == 0)
            continue;
        g_autoptr(GError) error = NULL;
        if (!loader_check(loader, checked->mapping, &error))
            report_add(checker->report,
                       FINDING(error_is_config(error) ? LEVEL_WRONG : LEVEL_FAILED,
                               checked->subject, "value"),
                       "its value cannot be loaded: %s", error->message);
    }
}
