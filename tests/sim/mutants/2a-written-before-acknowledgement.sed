# The watermark passes the deletes that are sent, not those that are acknowledged.
# File: src/target/core/probes.c
# Fails with: lacks commit
/^static char \*next_watermark(/,/^}/s/partition_settled(partition)/partition->next[PASS_SETTLE]/
s/mark->verified < settled ||/mark->verified < partition->next[PASS_SETTLE] ||/
