# Only the nodes that have deleted a set's members count as having acknowledged it.
# File: src/target/core/sets.c
# Fails with: lacks commit
s/if (rule != NULL && pass->pass != PASS_FIRST)/if (false)/
