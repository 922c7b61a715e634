# A set that cannot be read leaves no dead letter.
# File: src/target/core/sets.c
# Fails with: lacks commit
s/record_pass_fail(target, pass_at(expansion, i), letter, NULL);/;/
