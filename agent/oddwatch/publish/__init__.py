"""What goes out: the alert outbox, the status, and what subscribers are offered."""
