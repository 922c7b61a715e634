# The mappings that are derived from a query or a `keys_from` reach no table.
# File: src/schema/compilations.c
# Fails with: lacks commit
s/^    add_uses(schema, compilation);/;/
