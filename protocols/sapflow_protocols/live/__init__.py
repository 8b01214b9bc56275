"""The live service, and the producer that feeds it. See docs/guides/serve.md."""
