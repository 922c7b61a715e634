/* Apart from log.h for the cores, which say what to log and leave the writing to others. */
#pragma once

typedef enum {
    LOG_LEVEL_ERROR = 3, /* syslog's numbers */
    LOG_LEVEL_WARNING = 4,
    LOG_LEVEL_INFO = 6,
} LogLevel;
