"""The `opd-tf` command: arguments, progress and messages."""
