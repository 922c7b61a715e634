/* MariaDB's wrapping of zlib, which its compressed events and COMPRESSED columns share. */
#pragma once

#include "cachetail/base/bytes.h"

/* No server sends a packet, and so an event or a value, that is much over 1 GB. */
#define INFLATED_LIMIT ((1U << 30) + (1U << 20))

/* Replaces the contents of `out`. False if `packed` is corrupt. */
bool inflate_mariadb(Bytes packed, GString *out);
