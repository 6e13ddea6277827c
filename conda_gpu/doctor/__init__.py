"""Finding the cause of a failure: in the machine, the shell, the environment or a log."""
