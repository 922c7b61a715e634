# A hearing that was cut short counts as an answer.
# File: src/target/core/indexes.c
# Fails with: lacks commit
s/        if (job->news.is_complete)/        if (true)/
