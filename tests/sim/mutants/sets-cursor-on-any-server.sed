# The reading of a set goes on from its cursor on another server.
# File: src/target/core/sets.c
# Fails with: lacks commit
s/bool starts_over = .*;/bool starts_over = false;/
