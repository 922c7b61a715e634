# The first pass moves the watermark.
# File: src/target/core/probes.c
# Fails with: lacks commit
/^static char \*next_watermark(/,/^}/s/partition_settled(partition)/partition_done(partition, PASS_FIRST)/
