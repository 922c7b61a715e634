# A restart forgets what waits for an index.
# File: src/target/core/deferrals.c
# Fails with: lacks commit
s/if (range.from >= 0 && range.from < range.to)/if (false)/
