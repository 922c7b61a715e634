/* Looks now and then for replicas that mysql.replicas does not cover, for a gauge and the log. */
#pragma once

#include "cachetail/base/worker.h"
#include "cachetail/config/config.h"

/* It goes to worker_join(). NULL if the file says that no replica is read. */
Worker *replica_watch_start(const MysqlConfig *config);
