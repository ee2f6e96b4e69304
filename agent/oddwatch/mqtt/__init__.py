"""The connection to an MQTT broker: logging in, staying connected, and explaining failures."""
