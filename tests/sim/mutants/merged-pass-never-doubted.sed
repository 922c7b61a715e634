# A first pass counts as the settle pass though its node has gone back in time since.
# File: src/target/core/partition.c
# Fails with: lacks commit
/^void partition_doubt_merged(/,/^}/s/^    .*;//
