# The watermark passes changes that wait for an index.
# File: src/target/core/probes.c
# Fails with: lacks commit
s/sweeps_from = MIN(sweeps_from, deferrals_lowest(partition));//
