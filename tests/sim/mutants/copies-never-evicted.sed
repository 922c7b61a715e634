# One missing copy is taken for a lost shard.
# File: src/target/core/watermark.c
# Fails with: needless sweep
s/has_reconnected || is_in_gap(evidence->copies, i)/true/
