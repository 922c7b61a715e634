# A lookup runs only once, even before the source shows its transaction.
# File: src/source/core/lookup_queue.c
# Fails with: lacks commit
s/run->deadline == 0 && is_visible(queue, run))/run->deadline == 0)/
