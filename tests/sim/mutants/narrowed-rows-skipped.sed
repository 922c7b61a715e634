# A lookup whose result was too large is not asked for again.
# File: src/source/core/lookup_queue.c
# Fails with: lacks commit
s/return row_lookup_narrow(lookup_in_hand(run), run->rows);/move_to(run, run->rows.first + run->rows.count); return true;/
