"""The state directory: snapshots, the journal, and recovery from them. See docs/reference/storage.md.

The format, version 3. Integers are little-endian, and a file's generation has eight digits. The lock is an
`flock` on the directory itself. A draft, `.NAME.*.part`, becomes NAME once it is synced; one that a crash
left is deleted.

`settings.json` holds `version`, `identity` and `keep_journal`; `home`, `claim` and `is_renewed`, which
`ownership` explains; `topics`, all that the MQTT session has subscribed to; and `keep_answers`.
`record.sqlite` belongs to the package `record`.

A snapshot, or an origin, is the line `sapflow snapshot 3`, one MessagePack map, and the CRC-32 of both in
4 bytes. The map is `Engine.state`, and has its own `version`. An array in it is extension type 1, holding
a `.npy` file. Learned weights are stored by name, so a release with other experts can open them.

A segment is the line `sapflow journal 3`, the size of the previous segment in 8 bytes, and then frames.
The last segment cannot show that whole records were cut from its end.

    record   its length (4), the CRC-32 of that length and the record (4), and a MessagePack array
    seal     ff ff ff ff, `seal`, and its own offset in the file (8); one follows each fsync

    ["messages", [...], {...}, time,  The payloads that one fsync covered, as they arrived. [cause] stands
     {...}]                           for one that was refused, and [cause, payload] for one set aside.
                                      Their senders' names by position, the Unix time, and the offsets in
                                      Kafka that they reach, by producer, may be absent.
    ["scores", bytes, [bytes, ...]]   The doubles that hooks' models gave for the record before: one for
                                      each pair, and then an item for each vertex, with its classes'
                                      probabilities. The list may be absent. NaN, or no such record, means
                                      that a model abstained.
    ["training", task]                The batch that was due went to a worker. The task is "vertex" or
                                      "edge", and "edge" if absent.
    ["retrained", {...}]              A run's outcome, at the place where it took effect. One for vertices
                                      has "task": "vertex".
    ["replicated", record, scores,    An entry of the replicated journal, with its scores or nil. The mark
     mark]                            is a `records.Mark`, as an array. Such a state's snapshots have one
                                      too, under the key `mark`.

`aside-ID` is the line `sapflow aside 3`, a line of JSON with the message's places in the journal, and its
payload. ID is the start of the payload's SHA-256. `in-hand` has the ID, size and place of the message being
applied, and of the last that the process died on.

Versions 1 and 2 have the same layout, but a snapshot's CRC-32 covers only its map, and `settings.json` has
only its first three keys. Their events do what they did then, by `Driver.replaying`, and new records go to
a new segment. Version 1's payloads are read by the rules in `first_format`.
"""
