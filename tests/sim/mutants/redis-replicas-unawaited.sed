# wait does not look at the replicas of Redis.
# File: src/target/core/proof.c
# Fails with: replica is as of
s/if (replicated == NULL)/if (true)/
