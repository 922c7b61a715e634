# No probe asks where a node's name leads now.
# File: src/target/core/probes.c
# Fails with: lacks commit
s/redis_goes_by_name(&target->config->redis)/false/
