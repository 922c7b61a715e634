# The rest of a large set is not deferred.
# File: src/target/core/sets.c
# Fails with: lacks commit
s/defer(target, pass_at(expansion, i), .*;/;/
