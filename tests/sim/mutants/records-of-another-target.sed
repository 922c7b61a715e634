# A target applies the sweeps that another has called for.
# File: src/journal/record.c
# Fails with: needless
s/!g_str_equal(record->only_for->target, name)/false/
