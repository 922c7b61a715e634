# The offset passes a key that failed before its dead letter is durable.
# File: src/target/core/record_pass.c
# Fails with: lacks commit
s/^    dead_letters_file(target, pass);/if (pass->hold.link.data != NULL) { partition_release(work->partition, pass->pass, \&pass->hold); pass->hold.link.data = NULL; }\n&/
