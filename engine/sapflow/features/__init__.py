"""What the trees read about a vertex: a row of numbers, worked out from the facts as they stand.

Nothing is tallied ahead, so a retraction, an expiry or an erasure leaves nothing behind, and the order in
which labels came does not show. Around a hub a sample is read, so the work for a row is bounded.

The sample is an even one of 256 neighbours, and of 1,024 vertices beyond 64 of them. Fewer give the means if
they have over 64 features each. Of an entity's rows it is the latest 128, and then a stride that doubles
after every 16. A vertex with several entities in one role has the history of the latest.
"""
