"""The way in over HTTP, and the dashboard."""
