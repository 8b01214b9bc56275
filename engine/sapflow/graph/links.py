"""The links: a hash table from a pair to its link, and a list of neighbours for each vertex.

Finding, adding and removing a link take constant time. A link enters in two steps, `register` and
then `attach`, and leaves by `unregister` and then `detach`: so a batch can be given its link numbers
ahead of time, while the neighbour lists move in step with the predictions.
"""

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, integer, kernel, real, record_type, zeros
from sapflow.compiled.intrinsics import prefetch

# `ends[0] < ends[1]`; `places` are the link's positions in their lists. A free record has weight 0.
LINK = record_type(ends="2i4", places="2i4", weight="f8")
LIST = record_type(start="i8", degree="i4", room="i4")
NEIGHBOUR = record_type(vertex="i4", link="i4")
NO_LINK = 0
_LEAST_ROOM = 2
_UNATTACHED = -1


class Links(Struct):
    """The neighbours of v are `neighbours[lists[v].start :][: lists[v].degree]`."""

    count: int = integer()
    used: int = integer()  # link numbers given out, NO_LINK included
    free: int = integer()  # heads a chain through `places[0]`
    records: Array = array(LINK)
    table: Array = array(np.int32)  # open addressing, at most half full
    name_hashes: Array = array(np.uint64)
    lists: Array = array(LIST)
    neighbours: Array = array(NEIGHBOUR)
    neighbours_used: int = integer()
    spare_lists: Array = array(np.int64)  # by log2 of room, chained through the first `vertex`
    only_weight: float = real()  # while every link in the lists has had one weight, none need be read
    weighted: int = integer()

    def __init__(self) -> None:
        self.used = self.neighbours_used = 1
        self.spare_lists = np.zeros(32, np.int64)
        self.reserve_vertices(1)
        self.reserve(16)
        self.grow_lists()

    def reserve_vertices(self, vertices: int) -> None:
        self.lists = grown(self.lists, vertices)
        self.name_hashes = grown(self.name_hashes, vertices)

    def reserve(self, more: int) -> None:
        """Make room to register this many more links."""
        if self.used + more > len(self.records):
            self.records = grown(self.records, self.used + more)
        if 2 * (self.count + more) > len(self.table):
            self.table = zeros(np.int32, 1 << (2 * (self.count + more)).bit_length())
            _refill_table(self)

    def grow_lists(self) -> None:
        self.neighbours = grown(self.neighbours, len(self.neighbours) + 64)

    def expect_degrees(self, degrees: Array) -> None:
        """Give each vertex that has no list one that fits, and spare it those that it would outgrow."""
        vertices = np.flatnonzero((degrees > 0) & (self.lists["room"][: len(degrees)] == 0))
        rooms = np.maximum(_LEAST_ROOM, np.int64(1) << np.frexp(degrees[vertices] - 1)[1])
        self.lists["start"][vertices] = self.neighbours_used + np.cumsum(rooms) - rooms
        self.lists["room"][vertices] = rooms
        self.neighbours_used += int(rooms.sum())
        self.neighbours = grown(self.neighbours, self.neighbours_used)

    def live(self) -> Array:
        """The numbers of all links."""
        return np.flatnonzero(self.records["weight"][: self.used])

    def others(self, vertex: int) -> Array:
        start, degree, _ = self.lists.item(vertex)
        return self.neighbours["vertex"][start : start + degree]

    def around(self, vertex: int) -> tuple[Array, Array]:
        """A vertex's neighbours, and the weights of its links to them."""
        start, degree, _ = self.lists[vertex].item()
        entries = self.neighbours[start : start + degree]
        return entries["vertex"], self.records["weight"][entries["link"]]

    def between(self, firsts: Array, seconds: Array) -> Array:
        """Each pair's link, or NO_LINK."""
        numbers = np.zeros(len(firsts), np.int64)
        _find_many(self, firsts.astype(np.int64), seconds.astype(np.int64), numbers)
        return numbers

    def weights_between(self, firsts: Array, seconds: Array) -> Array:
        return self.records["weight"][self.between(firsts, seconds)]

    def reorder(self, places: Array) -> None:
        """Put the lists in a stored order, so that sums over them round as they did before."""
        numbers = self.live()
        ends = self.records["ends"][numbers]
        self.records["places"][numbers] = places
        for side in (0, 1):
            at = self.lists["start"][ends[:, side]] + places[:, side]
            self.neighbours["vertex"][at], self.neighbours["link"][at] = ends[:, 1 - side], numbers


@helper
def scramble(bits: int) -> int:
    """The finaliser of SplitMix64: every input bit reaches every output bit."""
    x = np.uint64(bits)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))  # type: ignore[return-value]


@helper
def _home(links: Links, low: int, high: int) -> int:
    return int(np.int64(scramble((low << 32) | high)) & (len(links.table) - 1))


@helper
def _slot(links: Links, a: int, b: int) -> int:
    """Where the pair is in the table, or where it would go."""
    low, high = min(a, b), max(a, b)
    slot = _home(links, low, high)
    while links.table[slot] != NO_LINK:
        ends = links.records[links.table[slot]].ends
        if ends[0] == low and ends[1] == high:
            break
        slot = (slot + 1) & (len(links.table) - 1)
    return slot


@helper
def expect_link(links: Links, a: int, b: int) -> None:
    """Start to fetch what `find_link` would read first."""
    prefetch(links.table[_home(links, min(a, b), max(a, b)) :])


@helper
def expect_end(links: Links, vertex: int, has_list: bool) -> None:
    """Start to fetch a vertex's list, or once that is in, its last neighbour."""
    around = links.lists[vertex]
    prefetch(links.neighbours[around.start + around.degree - 1]) if has_list else prefetch(around)


@helper
def find_link(links: Links, a: int, b: int) -> int:
    return links.table[_slot(links, a, b)]


@kernel
def _find_many(links: Links, firsts: Array, seconds: Array, numbers: Array) -> None:
    for i in range(len(numbers)):
        numbers[i] = find_link(links, firsts[i], seconds[i])


@helper
def attached_link(links: Links, a: int, b: int) -> int:
    """As `find_link`, but blind to a link that has only been given its number."""
    link = find_link(links, a, b)
    return link if is_attached(links, link) else NO_LINK


@helper
def is_attached(links: Links, link: int) -> bool:
    """Whether a link of this number is in the lists."""
    return links.records[link].weight > 0 and links.records[link].places[0] != _UNATTACHED


@helper
def entries(links: Links, vertex: int) -> range:
    """Where a vertex's neighbours are in `neighbours`."""
    around = links.lists[vertex]
    return range(around.start, around.start + around.degree)


@helper
def newest(links: Links, vertex: int, count: int) -> range:
    """The last so many of `entries`."""
    around = links.lists[vertex]
    return range(around.start + max(0, around.degree - count), around.start + around.degree)


@helper
def note_weight(links: Links, link: int) -> None:
    """It has entered the lists, or has a new weight."""
    links.only_weight = links.only_weight or links.records[link].weight
    links.weighted |= links.records[link].weight != links.only_weight


@helper
def weight_of(links: Links, entry: int) -> float:
    """Of the link at this place in `neighbours`."""
    return links.records[links.neighbours[entry].link].weight if links.weighted else links.only_weight


@helper
def can_register(links: Links) -> bool:
    """If not, call `reserve`."""
    return links.used < len(links.records) and 2 * links.count < len(links.table)


@helper
def register(links: Links, a: int, b: int, weight: float) -> int:
    """Number a link that is not there yet."""
    link = links.free
    if link != NO_LINK:
        links.free = links.records[link].places[0]
    else:
        link = links.used
        links.used += 1
    links.table[_slot(links, a, b)] = link
    record = links.records[link]
    record.ends[0], record.ends[1], record.weight = min(a, b), max(a, b), weight
    record.places[0] = _UNATTACHED
    links.count += 1
    return link


@helper
def unregister(links: Links, link: int) -> None:
    """Take a link out of the table, and move up the entries that had to pass it."""
    mask = len(links.table) - 1
    hole = slot = _slot(links, links.records[link].ends[0], links.records[link].ends[1])
    while links.table[(slot + 1) & mask] != NO_LINK:
        slot = (slot + 1) & mask
        ends = links.records[links.table[slot]].ends
        if (slot - _home(links, ends[0], ends[1])) & mask >= (slot - hole) & mask:
            links.table[hole] = links.table[slot]
            hole = slot
    links.table[hole] = NO_LINK
    links.count -= 1


@kernel
def _refill_table(links: Links) -> None:
    for link in range(1, links.used):
        record = links.records[link]
        if record.weight > 0:
            slot = _home(links, record.ends[0], record.ends[1])
            while links.table[slot] != NO_LINK:
                slot = (slot + 1) & (len(links.table) - 1)
            links.table[slot] = link


@helper
def attach(links: Links, link: int) -> bool:
    """Enter a link in both its ends' lists. False, with nothing done, asks for `grow_lists`."""
    record = links.records[link]
    for side in range(2):
        around = links.lists[record.ends[side]]
        if around.degree == around.room and not _double(links, record.ends[side]):
            return False
    for side in range(2):
        around = links.lists[record.ends[side]]
        entry = links.neighbours[around.start + around.degree]
        entry.vertex, entry.link = record.ends[1 - side], link
        record.places[side] = around.degree
        around.degree += 1
    return True


@helper
def _double(links: Links, vertex: int) -> bool:
    around = links.lists[vertex]
    room = max(_LEAST_ROOM, 2 * around.room)
    size = _log2(room)
    start = links.spare_lists[size]
    if start:
        links.spare_lists[size] = np.uint32(links.neighbours[start].vertex)
    elif links.neighbours_used + room <= len(links.neighbours):
        start = links.neighbours_used
        links.neighbours_used += room
    else:
        return False
    for i in range(around.degree):
        links.neighbours[start + i] = links.neighbours[around.start + i]
    if around.room:
        _give_back(links, vertex)
    around.start, around.room = start, room
    return True


@helper
def _log2(room: int) -> int:
    size = 1
    while 1 << size < room:
        size += 1
    return size


@helper
def _give_back(links: Links, vertex: int) -> None:
    around = links.lists[vertex]
    size = _log2(around.room)
    links.neighbours[around.start].vertex, links.spare_lists[size] = links.spare_lists[size], around.start
    around.start = around.room = 0


@helper
def move_last(links: Links, link: int, side: int, ordered: int) -> None:
    """Put a link last at this end, so that when it is detached the last `ordered` others stay in order."""
    vertex, place = links.records[link].ends[side], links.records[link].places[side]
    start, degree = links.lists[vertex].start, links.lists[vertex].degree
    other = links.neighbours[start + place].vertex
    for source in range(max(place + 1, degree - 1 - ordered), degree):
        links.neighbours[start + place] = links.neighbours[start + source]
        moved = links.records[links.neighbours[start + place].link]
        moved.places[0 if moved.ends[0] == vertex else 1] = place
        place = source
    links.neighbours[start + place].vertex, links.neighbours[start + place].link = other, link
    links.records[link].places[side] = place


@helper
def detach(links: Links, link: int) -> None:
    """Take a link out of its ends' lists, and free its number."""
    record = links.records[link]
    for side in range(2):
        around = links.lists[record.ends[side]]
        around.degree -= 1
        last = links.neighbours[around.start + around.degree]
        moved = links.records[last.link]
        moved.places[0 if moved.ends[0] == record.ends[side] else 1] = record.places[side]
        links.neighbours[around.start + record.places[side]] = last
        if not around.degree:  # or else, as hubs come and go, every vertex number would keep a hub's room
            _give_back(links, record.ends[side])
    free_number(links, link)


@helper
def free_number(links: Links, link: int) -> None:
    record = links.records[link]
    record.weight = 0.0
    record.places[0] = links.free
    links.free = link
