"""The long runs behind ./dev soak and ./dev chaos."""
