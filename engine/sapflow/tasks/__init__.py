"""The two things that are predicted, vertices' labels and pairs' signs, over one rule for trials."""
