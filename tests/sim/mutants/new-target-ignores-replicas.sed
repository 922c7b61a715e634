# A target that is added again sweeps while a replica lacks what came before its origin.
# File: src/target/core/passes.c
# Fails with: lacks commit
s/if (origin == NULL || (own != NULL/if (true || (own != NULL/
