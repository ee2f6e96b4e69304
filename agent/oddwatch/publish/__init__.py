"""What goes out beside alerts: the status, and what subscribers are offered."""
