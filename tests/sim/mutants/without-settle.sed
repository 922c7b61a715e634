# The settle pass reads each record and reports progress, but deletes no key.
# File: src/target/core/passes.c
# Fails with: lacks commit
/^static void settle_if_ripe(/,/^}/s/send_keys(target, pass);/target->time.now;/
