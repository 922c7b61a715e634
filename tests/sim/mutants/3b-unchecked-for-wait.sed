# A check of the watermark from before a wait began is good enough for it.
# File: src/target/core/probes.c
# Fails with: , but .* lacks commit
s/MIN(verified, mark->verified)/mark->verified == UNVERIFIED ? UNVERIFIED : verified/
