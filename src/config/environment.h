/* Settings whose values are in the environment: password = { env = "DB_PASSWORD"; }. */
#pragma once

#include "reader.h"

/* Puts each variable's value in the place of the group that names it, or reports why it cannot.
 * Mappings are left alone: all processes must agree on them. */
void environment_expand(ConfigReader *reader, const Setting *settings, SettingNode *group);
