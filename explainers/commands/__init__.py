"""The subcommands of explain.py."""
