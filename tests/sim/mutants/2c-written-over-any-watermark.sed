# The watermark is written over one that is not the expected one.
# File: src/target/core/watermark.c
# Fails with: lacks commit
/^bool probe_may_write(/,/^}/s/^{/{ if (probe->found != NULL) { g_free(probe->expected); ((ProbeJob *)probe)->expected = g_strdup(probe->found); }/
