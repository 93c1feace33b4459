"""The `embedlab` command. A file per group of commands: parse, call one job, print."""
