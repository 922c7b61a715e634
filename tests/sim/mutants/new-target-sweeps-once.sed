# The sweep of a target that is added again is not repeated for a replica that was left out.
# File: src/target/core/passes.c
# Fails with: lacks commit
s/is_recovery && is_origin_pending(target, partition)/false/
