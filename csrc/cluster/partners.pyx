"""Each point's cheapest partner among the others in a KD-tree, for a leaf's worth of points at a time.

The points of a leaf go through the tree as a party, outwards from that leaf, and enter a node if any of them could
gain there. Equal costs go to the partner whose place has the smaller XOR with the point's own. That order
is the same from both ends of a pair, and it lets many pairs of a regular grid choose each other.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memset

from fastml._native.common.arrays cimport allocate
from fastml._native.common.intrinsics cimport trailing_zeros
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, Vec, doubles, load_doubles
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.distances.metric cimport (
    BLOCK, BLOCK_VECS, EUCLIDEAN, Block, Kind, add_term, add_terms, at_most, has_squares, measure_block
)
from fastml._native.distances.node cimport Node
from fastml._native.distances.tree cimport Tree

cdef enum:
    NODES_PER_TASK = 64


cdef struct Party:
    Doubles costs[BLOCK_VECS]
    int32_t* partners
    Block block
    Py_ssize_t first  # place
    double group      # of them all, or -1
    double* point


cdef class Partners:
    cdef int begin(self, Tree tree, Team team) except -1:
        cdef Py_ssize_t index, place
        self.tree, self.team, self.memory = tree, team, []
        self.groups, self.costs, self.partners = self.by_place(), self.by_place(), <int32_t*>self.by_place()
        self.node_groups = <double*>allocate(self.memory, 2 * tree.n_nodes * 8)
        self.node_spreads = self.node_groups + tree.n_nodes
        self.points = <double*>allocate(self.memory, team.size * (tree.metric.width + 16) * 8)
        self.above = <int32_t*>allocate(self.memory, tree.n_nodes * 4)
        for index in range(tree.n_nodes):
            if tree.nodes[index].column >= 0:
                self.above[tree.nodes[index].left] = self.above[tree.nodes[index].left + 1] = index
        for place in range(tree.count):
            self.groups[place], self.costs[place], self.partners[place] = place, 0, -1
        return 0

    cdef double* by_place(self) except NULL:
        cdef double* values = <double*>allocate(self.memory, (self.tree.count + BLOCK) * 8)
        cdef Py_ssize_t i
        for i in range(BLOCK):
            values[self.tree.count + i] = 1
        return values

    cdef int search_all(self) except -1 nogil:
        return self.team.run(<Task>Partners.search_nodes, self, blocks(self.tree.n_nodes, NODES_PER_TASK))

    cdef void search_nodes(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t index
        for index in range(task * NODES_PER_TASK, min((task + 1) * NODES_PER_TASK, self.tree.n_nodes)):
            if self.tree.nodes[index].column < 0:
                self.search_leaf(index, thread)

    cdef void search_leaf(self, Py_ssize_t leaf, int thread) noexcept nogil:
        pass

    cdef void search_block(
        self, Py_ssize_t leaf, Py_ssize_t first, double* limits, int32_t* found, int thread
    ) noexcept nogil:
        """For the leaf's points from `first` on: the partners that cost at most `limits`, or -1, and their costs."""
        cdef const Node* nodes = self.tree.nodes
        cdef Py_ssize_t v, width = self.tree.metric.width, index
        cdef const double* box = self.tree.shapes + 2 * width * leaf
        cdef const Node* parent
        cdef double gap, reach
        cdef Party party
        party.block = Block(self.tree.points + nodes[leaf].first * width + first, nodes[leaf].count)
        party.first, party.group = nodes[leaf].first + first, self.node_groups[leaf]
        party.point, party.partners = self.points + thread * (width + 16), found
        for v in range(BLOCK_VECS):
            party.costs[v] = load_doubles(limits + v * DOUBLE_LANES)
        memset(found, -1, BLOCK * 4)
        visit(self, &party, leaf)
        index = leaf
        reach = farthest_gauge(self, &party)
        while index:
            parent = &nodes[self.above[index]]
            gap = parent.cut - box[width * (index == parent.left) + parent.column]
            if add_term(&self.tree.metric, 0, gap) <= reach:
                visit(self, &party, 2 * parent.left + 1 - index)
                reach = farthest_gauge(self, &party)
            index = self.above[index]
        for v in range(BLOCK_VECS):
            party.costs[v].store(limits + v * DOUBLE_LANES)


cdef inline double farthest_gauge(Partners search, const Party* party) noexcept nogil:
    """That a member could gain by. A spread is at most 1."""
    cdef Doubles costs = party.costs[0]
    cdef Py_ssize_t v
    for v in range(1, BLOCK_VECS):
        costs = costs.max(party.costs[v])
    return costs.largest() * (2 if search.spreads else 1)


cdef void visit(Partners search, Party* party, Py_ssize_t index) noexcept nogil:
    cdef const Node* node = &search.tree.nodes[index]
    cdef Py_ssize_t block
    cdef uint32_t hopeful
    cdef bint is_right
    if party.group >= 0 and search.node_groups[index] == party.group:
        return
    if has_squares(&search.tree.metric):
        hopeful = could_gain(search, party, index, EUCLIDEAN)
    else:
        hopeful = could_gain(search, party, index, search.tree.metric.kind)
    if hopeful and node.column >= 0:
        is_right = party.block.values[node.column * party.block.stride + trailing_zeros(hopeful)] >= node.cut
        visit(search, party, node.left + is_right)
        visit(search, party, node.left + 1 - is_right)
        return
    while hopeful:
        for block in range(blocks(distinct_count(node), BLOCK)):
            consider(search, party, trailing_zeros(hopeful), node, block * BLOCK)
        hopeful &= hopeful - 1


cdef inline uint32_t could_gain(Partners search, const Party* party, Py_ssize_t index, Kind kind) noexcept nogil:
    """A bit for each member. Rounding is monotonic and the sum is in a gauge's order, so the bound needs no slack."""
    cdef Py_ssize_t j, v, width = search.tree.metric.width
    cdef const double* box = search.tree.shapes + 2 * width * index
    cdef Doubles[BLOCK_VECS] gauges
    cdef Doubles values, gaps
    cdef uint32_t gains = 0
    for v in range(BLOCK_VECS):
        gauges[v] = doubles(0)
    for j in range(width):
        for v in range(BLOCK_VECS):
            values = load_doubles(party.block.values + j * party.block.stride + v * DOUBLE_LANES)
            gaps = values - values.clip(box[j], box[width + j])
            gauges[v] = add_terms(&search.tree.metric, kind, gauges[v], gaps)
    for v in range(BLOCK_VECS):
        if search.spreads:
            gauges[v] = gauges[v] / (lanes_of(search.spreads, party, v) + search.node_spreads[index])
        gauges[v] = doubles(INFINITY).where(lanes_of(search.groups, party, v) == search.node_groups[index], gauges[v])
        gains |= gauges[v].bits_at_most(party.costs[v]) << v * DOUBLE_LANES
    return gains


cdef inline void consider(
    Partners search, Party* party, Py_ssize_t member, const Node* leaf, Py_ssize_t first
) noexcept nogil:
    """One member of the party against a block of the leaf's points."""
    cdef Doubles[BLOCK_VECS] costs
    cdef Doubles least = doubles(INFINITY)
    cdef Py_ssize_t j, v, width = search.tree.metric.width, own = party.first + member, place = leaf.first + first
    cdef Block block = Block(search.tree.points + leaf.first * width + first, leaf.count)
    cdef double count = distinct_count(leaf) - first
    cdef double* cost = <double*>party.costs + member
    cdef int32_t* partner = party.partners + member
    for j in range(width):
        party.point[j] = party.block.values[j * party.block.stride + member]
    measure_block(&search.tree.metric, party.point, block, costs)
    for v in range(BLOCK_VECS):
        if search.spreads:
            costs[v] = costs[v] / (load_doubles(search.spreads + place + v * DOUBLE_LANES) + search.spreads[own])
        costs[v] = doubles(INFINITY).where(
            (load_doubles(search.groups + place + v * DOUBLE_LANES) == search.groups[own])
            | (Vec[double].counting() >= count - v * DOUBLE_LANES), costs[v],
        )
        least = least.min(costs[v])
    cdef double lowest = least.smallest()
    cdef uint32_t cheapest = at_most(costs, lowest) if lowest <= cost[0] else 0
    if lowest < cost[0]:
        cost[0], partner[0], cheapest = lowest, place + trailing_zeros(cheapest), cheapest & (cheapest - 1)
    while cheapest:
        j, cheapest = place + trailing_zeros(cheapest), cheapest & (cheapest - 1)
        if partner[0] < 0 or j ^ own < partner[0] ^ own:
            partner[0] = j


cdef inline Doubles lanes_of(const double* by_place, const Party* party, Py_ssize_t v) noexcept nogil:
    return load_doubles(by_place + party.first + v * DOUBLE_LANES)
