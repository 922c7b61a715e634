# A sweep for one node expands only the sets of that node.
# File: src/target/core/sweeps.c
# Fails with: lacks commit
s/if (keys->members != NULL) {/if (false) {/
