"""What an engine with a clock does around each event: it checks, lets old facts go, and dates new ones."""
