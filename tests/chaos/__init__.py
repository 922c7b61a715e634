"""`make chaos`: writers and readers go on while every part fails, and no key may be left stale."""
