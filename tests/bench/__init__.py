"""`make bench`: every contestant drains every workload's backlog, on one set of servers."""
