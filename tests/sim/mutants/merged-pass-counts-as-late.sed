# A settle pass that sends nothing, since the first pass has done for it, counts as a late pass too.
# File: src/target/core/passes.c
# Fails with: lacks commit
s/return merged_at;/return target->time.now;/
