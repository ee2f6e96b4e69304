"""The interface between the agent and its services, which are in `updates` and `publish`."""
