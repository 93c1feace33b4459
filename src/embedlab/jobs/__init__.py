"""A function per command: read, compute, save, record."""
