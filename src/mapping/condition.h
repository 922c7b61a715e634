/* One value that `when` allows a column. */
#pragma once

#include "cachetail/mapping/mapping.h"

typedef struct {
    size_t input;
    bool is_number;
    char text[];
} WhenValue;
