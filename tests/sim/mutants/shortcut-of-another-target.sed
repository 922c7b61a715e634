# A target skips the first pass of keys that another's shortcut has deleted.
# File: src/journal/record.c
# Fails with: the first pass has left
s/ && g_str_equal(record->deleted_in, name)//
