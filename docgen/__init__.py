"""Builds the manual. `python -m docgen` writes its reference pages, and `site.py` serves MkDocs."""
