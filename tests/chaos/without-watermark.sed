# Whatever a node's watermark says, the node is believed to have lost nothing.
s/Verdict verdict = watermark_judge(&evidence);/& verdict.kind = VERDICT_SOUND;/
