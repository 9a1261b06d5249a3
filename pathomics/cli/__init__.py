"""The command line: arguments, logging, progress and exit status."""
