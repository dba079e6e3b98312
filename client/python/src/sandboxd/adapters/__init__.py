"""Adapters for agent frameworks. Each module imports its framework, which the matching extra installs."""
