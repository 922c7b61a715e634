# A change of the ring sweeps nothing.
# File: src/target/core/recoveries.c
# Fails with: lacks commit
s/g_str_equal(before, now))/true)/
