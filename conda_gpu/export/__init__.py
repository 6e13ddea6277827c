"""A planned environment in forms that other tools and machines can install."""
