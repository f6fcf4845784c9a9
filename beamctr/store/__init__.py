"""A store: the versions of one model, which `update` adds to and `rollback` returns to."""
