# The watermark passes what is pending for a replica.
# File: src/target/core/probes.c
# Fails with: lacks commit
s/\.owed_from = MIN(late_passes_done(partition), owed_from)/.owed_from = settled/
s/\.repayments = partition->repayments_[a-z]*/.repayments = 0/
