# A scan counts though some members were on a node that was down.
# File: src/target/core/scan.c
# Fails with: lacks commit
s/^        set_stalled_aside(scan);//
