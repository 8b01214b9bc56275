"""Reports as pages that stand alone: their parts, their charts, and their HTML."""
