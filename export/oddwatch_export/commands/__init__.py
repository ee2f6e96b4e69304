"""One module per command of `oddwatch-export`."""
