# Members that a stalled node has no room for are not deferred.
# File: src/target/core/deletes.c
# Fails with: lacks commit
s/else if (pass->pass == PASS_REREAD)/else if (false)/
