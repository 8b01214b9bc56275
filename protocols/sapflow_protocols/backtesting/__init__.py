"""A table of timed rows, run through an engine as a service would have met them."""
