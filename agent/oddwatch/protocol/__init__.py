"""Every topic and message type, once."""
