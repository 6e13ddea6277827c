"""The planning rules for a `pip:` section, from bundled data alone."""
