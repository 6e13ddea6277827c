"""What the binaries of an environment contain, and what they would load."""
