# A SWAPDB leaves the index whole.
# File: src/target/core/indexes.c
# Fails with: lacks commit
s/job->counts.swaps != all->counts.swaps/false/
