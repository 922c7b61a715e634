# `wait` succeeds while changes wait for an index.
# File: src/target/core/proof.c
# Fails with: lacks commit
s/is_clear &= check_deferrals(proof, progress, end);//
