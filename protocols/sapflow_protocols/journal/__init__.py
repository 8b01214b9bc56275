"""The state directory: snapshots, the journal, and recovery from them. See docs/storage.md.

The format, version 2. Integers are little-endian, and a file's generation has eight digits. The lock is an
`flock` on the directory itself. A draft, `.NAME.*.part`, becomes NAME once it is synced; one that a crash
left is deleted.

`settings.json` holds `version`, `identity` and `keep_journal`.

A snapshot, or an origin, is the line `sapflow snapshot 2`, one MessagePack map, and that map's CRC-32 in
4 bytes. The map is `Engine.state`, and has its own `version`. An array in it is extension type 1, holding
a `.npy` file. Learned weights are stored by name, so a release with other experts can open them.

A segment is the line `sapflow journal 2`, the size of the previous segment in 8 bytes, and then frames.
The last segment cannot show that whole records were cut from its end.

    record   its length (4), the CRC-32 of that length and the record (4), and a MessagePack array
    seal     ff ff ff ff, `seal`, and its own offset in the file (8); one follows each fsync

    ["messages", [...]]               The payloads that one fsync covered, as they arrived. [cause] stands
                                      for one that was refused, and [cause, payload] for one set aside.
    ["scores", bytes, [bytes, ...]]   The doubles that hooks' models gave for the record before: one for
                                      each pair, and then an item for each vertex, with its classes'
                                      probabilities. The list may be absent. NaN, or no such record, means
                                      that a model abstained.
    ["training", task]                The batch that was due went to a worker. The task is "vertex" or
                                      "edge", and "edge" if absent.
    ["retrained", {...}]              A run's outcome, at the place where it took effect. One for vertices
                                      has "task": "vertex".

`aside-ID` is the line `sapflow aside 2`, a line of JSON with the message's places in the journal, and its
payload. ID is the start of the payload's SHA-256. `in-hand` has the ID, size and place of the message being
applied, and of the last that the process died on.

Version 1 has the same layout. Its segments are read by the rules in `first_format`, with no limit on the
bytes of waiting predictions, and new records go to a new segment.
"""
