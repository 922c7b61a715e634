# A mapping that returns is not swept.
# File: src/source/core/follower.c
# Fails with: lacks commit
s/schema_review_mappings(.*;//
