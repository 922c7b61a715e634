# The watermark is written during a rewind, though `wait` still waits for that to end.
# File: src/target/core/probes.c
# Fails with: lacks commit
s/^} NodeWatermarks;/unsigned rewinds;\n&/
/^static void end_rewind(/,/^}/s/^{/{ reread->work.partition->watermarks->rewinds--;/
s/mark->state = PROBE_REWINDING;/mark->state = PROBE_REPAIRED; partition->watermarks->rewinds++;/
s/mark->awaited = rereads_add(/rereads_add(/
s/if (verified > partition->watermarks->verified)/if (partition->watermarks->rewinds == 0 \&\& verified > partition->watermarks->verified)/
