# The watermark passes sweeps that have not ended.
# File: src/target/core/probes.c
# Fails with: lacks commit
s/\.sweeps_from = MIN(settled, sweeps_from)/.sweeps_from = settled/
