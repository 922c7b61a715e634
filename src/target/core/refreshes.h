/* Keys of mappings with action = "refresh" are loaded and written instead of being deleted. Any
 * that is not refreshed within refresh_lag, for whatever reason, is deleted after all. */
#pragma once

#include "record_pass.h"

void refreshes_start(Target *target);
void refreshes_free(Target *target);

/* Takes out of `keys` those that it will try to refresh. */
void refreshes_take(Target *target, RecordPass *pass, KeyMask *keys);

void refreshes_tend(Target *target);

/* Ends the wait of all keys that are not on their way. */
void refreshes_abandon(Target *target);
