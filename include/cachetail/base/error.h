/* The one GError domain. Context is added on the way up, and the error is logged once. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define CACHETAIL_ERROR error_domain()

typedef enum {
    ERROR_FAILED,      /* may pass later: exit status 1 */
    ERROR_CONFIG,      /* wrong usage or configuration, so retrying is pointless: exit status 2 */
    ERROR_TOO_LARGE,   /* this one value is past a limit; others may still work: exit status 1 */
    ERROR_UNREACHABLE, /* nothing took the connection */
} ErrorCode;

GQuark error_domain(void);

/* These set *error and return false, so that `return error_fail(error, ...)` ends a function. */
bool error_set(GError **error, ErrorCode code, const char *format, ...) G_GNUC_PRINTF(3, 4);
#define error_fail(error, ...) error_set(error, ERROR_FAILED, __VA_ARGS__)
#define error_config(error, ...) error_set(error, ERROR_CONFIG, __VA_ARGS__)

/* Both accept NULL. */
bool error_is(const GError *error, ErrorCode code);
bool error_is_config(const GError *error);
