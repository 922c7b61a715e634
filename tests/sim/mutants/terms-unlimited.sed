# A watermark from before a restore counts in full.
# File: src/target/core/terms.c
# Fails with: lacks commit
s/^    watermark->.* = MIN(.*//
