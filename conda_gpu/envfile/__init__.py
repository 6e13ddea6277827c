"""Reading and editing environment.yml."""
