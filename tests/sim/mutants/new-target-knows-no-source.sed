# A target that is added again does not look for the source's marks.
# File: src/target/core/ownership.c
# Fails with: lacks commit
s/progress.source = source;//
