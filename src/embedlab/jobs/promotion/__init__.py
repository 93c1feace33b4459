"""The gate behind `runs promote`, which moves an alias only to a model that is not worse."""
