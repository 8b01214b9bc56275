"""Standing questions: which vertices to rescore after an event, and the alerts that come of it."""
