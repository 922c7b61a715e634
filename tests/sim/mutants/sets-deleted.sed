# A set is deleted like any other key.
# File: src/target/core/sets.c
# Fails with: is deleted
s/key_mask_remove(keys, place);//
