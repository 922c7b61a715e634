# A flush, and the load after it, leave the index whole.
# File: src/target/core/indexes.c
# Fails with: lacks commit
s/if (job->news.was_flushed)/if (false)/
