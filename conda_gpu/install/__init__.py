"""From a plan to an environment, with the old state kept until the new one works."""
