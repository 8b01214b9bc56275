"""The way in over MQTT, and `sapflow publish`."""
