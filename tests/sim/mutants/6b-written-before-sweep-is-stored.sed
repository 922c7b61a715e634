# The watermark is written before a recovery's sweep is in the journal, though `wait` still waits.
# File: src/target/core/probes.c
# Fails with: lacks commit
s/ || is_recovering)/)/
s/if (verified > partition->watermarks->verified)/if (!is_recovering \&\& verified > partition->watermarks->verified)/
