# Where shards are hidden, the watermark counts and its copies do not.
# File: src/target/core/watermark.c
# Fails with: lacks commit
s/take_worse(&worst, &copy);/;/
