"""A linear probe: fitting it, scoring it, and using it as a classifier."""
