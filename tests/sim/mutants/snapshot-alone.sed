# A look back does not search the rows that it remembers.
# File: src/source/core/walk.c
# Fails with: lacks commit
s/step->link != NULL && !step->has_matched_memory/false/
