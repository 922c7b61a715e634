# A journal with no past passes over the source's mark.
# File: src/target/core/probes.c
# Fails with: lacks commit
s/= probe->has_mark &&/= false \&\&/
