# A node's watermark passes a sweep of sets once its own scan has ended.
# File: src/target/core/sweep_queue.c
# Fails with: lacks commit
s/ && sweep->keys->members == NULL//
