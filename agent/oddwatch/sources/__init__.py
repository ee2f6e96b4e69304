"""Bytes in, from serial ports and MQTT."""
