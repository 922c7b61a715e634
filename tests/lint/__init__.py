"""Rules for the structure of the C code. Each takes the root of a tree, and yields its faults."""
