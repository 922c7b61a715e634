# A first pass counts as the settle pass though some of its keys were not deleted.
# File: src/target/core/deletes.c
# Fails with: lacks commit
s/^    .*->is_merged &\?= .*;//
