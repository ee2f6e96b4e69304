"""What goes out: the broker link, the alert outbox, and what subscribers are offered."""
