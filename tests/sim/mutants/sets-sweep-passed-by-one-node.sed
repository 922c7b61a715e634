# A node's watermark passes a sweep of sets once that node has been scanned.
# File: src/target/core/sweep_queue.c
# Fails with: lacks commit
s/units != NULL && sweep->keys->members == NULL ?/units != NULL ?/
