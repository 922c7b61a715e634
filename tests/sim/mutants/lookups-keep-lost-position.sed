# The keys that a lookup finds after history was lost carry the lost transaction's position.
# File: src/source/core/outbox.c
# Fails with: the faults stopped long ago
s/lookup_queue_release(outbox->lookups);/;/
