# With no traffic, the watermark is not checked.
# File: src/target/core/probes.c
# Fails with: long ago, and .* lacks commit
/^static bool wants_probe(/,/^}/s/return is_due(/return is_behind \&\& is_due(/
