"""Bytes to events and back: event logs, and users' graph, label and rating files.

Libraries do the reading where they can. This is what is added to each, and why:

    unpacking        filetype names the packing, and the standard library undoes it. xopen does both, but
                     loses the end of a log that was cut short.
    bytes to text    chardet chooses among UTF-8, -16, -32 and Windows-1252. A few names cannot tell other
                     code pages apart, so those need `--encoding`.
    dates            Arrow or `datetime.fromisoformat`, then dateutil, with the order of day and month decided
                     once for a column. pandas' parser lacks named zones and ISO weeks.
    numbers          Arrow or `float`, with the decimal mark decided once for a column. In a large file a
                     compiled loop tells the name 7 from 007, which Arrow reads alike.
    delimited text   Arrow from 2 MB on. It can neither fill a short row nor skip a comment, so a block with
                     such a line goes to the line reader. The delimiter and the header are found here, since
                     DuckDB's sniffer misreads SNAP's and KONECT's lists, titles, units and totals.
    workbooks        calamine, after a look at an .xlsx sheet's XML, since it gives an error cell as empty
                     and allocates a sheet's whole rectangle.
    GraphML, GEXF    expat. networkx drops nested graphs, expands entities and names no line.
    GML, Pajek       Our own. networkx refuses repeated edges and labels, and stops at the first bad edge.
"""
