"""The project around a job: its root, its sample data, and what DVC and Git know."""
