# A rewind of one node searches only its own index for sets.
# File: src/target/core/searches.c
# Fails with: lacks commit
s/if (sets_are_in(target, record))/if (false)/
