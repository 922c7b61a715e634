# The watermark passes records whose late passes are still to come.
# File: src/target/core/probes.c
# Fails with: lacks commit
s/\.owed_from = MIN(late_passes_done(partition), owed_from)/.owed_from = MIN(settled, owed_from)/
