# An index answers for slots that have left its node, or are leaving for one that is not asked.
# File: src/target/core/indexes.c
# Fails with: lacks commit
s/has_expected_slots(target, node) ? NULL/true ? NULL/
s/spoil(target, all, "slots have moved");/;/
