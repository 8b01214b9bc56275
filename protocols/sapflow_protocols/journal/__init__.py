"""The state directory: snapshots, the journal, and recovery from them. See docs/storage.md."""
