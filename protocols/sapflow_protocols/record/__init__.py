"""The record of served answers and of verdicts, in SQLite beside the journal. See docs/guides/record.md.

It is derived from the journal. Each transaction also stores the place in the journal that it reaches, and a
recovery adds only what comes after that place. No snapshot is written until the record has reached it.
"""
