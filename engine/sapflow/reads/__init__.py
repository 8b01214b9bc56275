"""Ways of asking that change nothing. Each runs on a settled tape."""
