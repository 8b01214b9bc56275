"""The learned predictor of edge signs."""
