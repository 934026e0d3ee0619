"""Merging, the reader's third step: join the samples of all tables by id into one `Dataset`."""
