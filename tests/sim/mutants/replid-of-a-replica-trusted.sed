# A server that has been a replica is taken for the same.
# File: src/target/core/probes.c
# Fails with: lacks commit
s/ || probe->was_promoted//
