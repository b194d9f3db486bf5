"""The `zoo` command: arguments and printing only."""
