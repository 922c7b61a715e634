/* A mark on each Redis node says that some instance has followed this source for it, whatever that
 * was named. A journal with no past that finds one is no first start: changes may have gone by. */
#pragma once

#include "nodes.h"

#include "record.pb-c.h"

/* Sets *source to what tells the position's server from other shards', if it names one. */
void source_marks_learn(const Config *config, const Pb__Position *position, char **source);

/* The keys of the marks on a node, for g_strfreev(). */
char **source_marks_list(const Target *target, const char *source, int node);
