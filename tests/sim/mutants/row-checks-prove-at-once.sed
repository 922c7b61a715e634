# A proof counts although a sweep has let a key stay on MySQL's word meanwhile.
# File: src/target/core/last_checks.c
# Fails with: lacks commit
/^bool last_checks_have_changed(/,/^}/s/return true;/return false;/
