# The watermark is written to a server that is not the expected one.
# File: src/target/core/watermark.c
# Fails with: lacks commit
s/g_str_equal(probe->job.identity, probe->expected_identity)/true/
