# The late passes read each record and report progress, but delete no key.
# File: src/target/core/passes.c
# Fails with: lacks commit
/^static void send_late(/,/^}/s/deletes_send(.*;//
