# A set that there is no room for is not deferred.
# File: src/target/core/sets.c
# Fails with: lacks commit
s/defer(target, pass, name.rule);//
