# What is known of each node does not outlast a restart.
# File: src/target/core/probes.c
# Fails with: needless
/^void probes_take_up(/,/^}/s/i < stored->n_nodes/false/
