"""One module per command. Nothing outside this package prints."""
