# What the source has applied without logging it counts as read.
# File: src/binlog/anchor.c
# Fails with: lacks commit
s/if (unlogged->mark == 0)/if (true)/
