# A record counts as visible since the view that showed an earlier one.
# File: src/binlog/visibility.c
# Fails with: lacks commit
s/if (counts && !(shows .*/if (false)/
