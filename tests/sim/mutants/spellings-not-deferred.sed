# Spellings that change during a build are forgotten.
# File: src/target/core/searches.c
# Fails with: lacks commit
s/if (indexes_state(target, node, template) != INDEX_NONE)/if (false)/
