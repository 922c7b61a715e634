# A search does not wait for the reports of earlier writes.
# File: src/target/core/indexes.c
# Fails with: lacks commit
s/|| all->answered\[is_thorough\] > moment/|| true/
