# A hidden shard that has lost all its copies is taken to have evicted them.
# File: src/target/core/watermark.c
# Fails with: lacks commit
s/worst.kind = MAX(worst.kind, WATERMARK_SHARD_LOST);/;/
