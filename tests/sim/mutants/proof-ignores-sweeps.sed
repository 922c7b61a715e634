# The proof of freshness does not wait for a mapping's sweeps.
# File: src/target/core/proof.c
# Fails with: proof of freshness stands
/^static bool check_sweeps(/,/^}/s/hold_back(proof, mapping);//
