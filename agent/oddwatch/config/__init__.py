"""What users set: in the config file, and with options."""
