"""The machines that an environment must run on: detected, stated or read from files."""
