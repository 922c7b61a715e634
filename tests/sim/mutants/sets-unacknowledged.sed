# A node that got none of the members need not be rewound.
# File: src/target/core/sets.c
# Fails with: lacks commit
s/if (rule != NULL && pass->pass != PASS_FIRST)/if (false)/
