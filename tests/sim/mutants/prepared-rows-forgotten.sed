# A look back forgets the rows of a transaction that stays prepared.
# File: src/source/core/lookback.c
# Fails with: lacks commit
s/MIN(lookback->oldest_needed, GPOINTER_TO_UINT(generation))/lookback->oldest_needed/
