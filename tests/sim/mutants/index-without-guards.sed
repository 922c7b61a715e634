# The index leaves out guards, so a lease outlives a change.
# File: src/target/core/key_index.c
# Fails with: lacks commit
s/size_t guarded = guard_keys(name, keys);/size_t guarded = 0;/
