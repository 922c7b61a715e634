# A pass makes do with a reading that began before it.
# File: src/target/core/sets.c
# Fails with: lacks commit
s/ && !latest->has_begun//
