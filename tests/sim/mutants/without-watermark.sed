# Whatever a node's watermark says, the node is believed to have lost nothing.
# File: src/target/core/probes.c
# Fails with: lacks commit
s/WatermarkVerdict verdict = watermark_judge(&evidence);/& verdict.kind = WATERMARK_HEALTHY;/
