"""The command line. Only this package touches the terminal."""
