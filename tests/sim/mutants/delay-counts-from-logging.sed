# The settle delay counts from when a commit was in the binlog, not from when it was seen.
# File: src/binlog/visibility.c
# Fails with: lacks commit
s/return polled->earliest_at;/return logged_at;/
