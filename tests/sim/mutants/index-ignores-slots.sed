# An index answers for slots that its node does not hold.
# File: src/target/core/indexes.c
# Fails with: lacks commit
s/has_expected_slots(target, node) ? NULL/true ? NULL/
