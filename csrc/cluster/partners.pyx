"""Each point's cheapest partner among the others in a KD-tree, for a leaf's worth of points at a time.

The lanes of a vector are points of one leaf. They go through the tree together, outwards from that leaf, and enter a
node if any of them could gain. Equal costs go to the partner whose place has the smaller XOR with the point's own. That
order is the same from both ends of a pair, and it lets many pairs of a regular grid choose each other.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t

from fastml._native.common.arrays cimport allocate
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, doubles, load_doubles, trailing_zeros
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.distances.metric cimport (
    BLOCK, BLOCK_VECS, EUCLIDEAN, Block, Kind, add_terms, has_squares, measure_block
)
from fastml._native.distances.node cimport DEEPEST, Node
from fastml._native.distances.tree cimport Tree, copy_point

cdef enum:
    NODES_PER_TASK = 64


cdef struct Party:
    Doubles costs[BLOCK_VECS]
    Doubles partners[BLOCK_VECS]
    Block block
    Py_ssize_t first  # place
    double group      # of them all, or -1
    double* point


cdef class Partners:
    cdef int begin(self, Tree tree, Team team) except -1:
        cdef Py_ssize_t place
        self.tree, self.team, self.memory = tree, team, []
        self.groups, self.costs, self.partners = self.by_place(), self.by_place(), <int32_t*>self.by_place()
        self.node_groups = <double*>allocate(self.memory, 2 * tree.n_nodes * 8)
        self.node_spreads = self.node_groups + tree.n_nodes
        self.points = <double*>allocate(self.memory, team.size * (tree.metric.width + 16) * 8)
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
        cdef Py_ssize_t v, width = self.tree.metric.width, index = 0, depth = 0
        cdef int32_t[2 * DEEPEST + 1] siblings
        cdef bint is_right
        cdef Party party
        party.block = Block(self.tree.points + nodes[leaf].first * width + first, nodes[leaf].count)
        party.first, party.group = nodes[leaf].first + first, self.node_groups[leaf]
        party.point = self.points + thread * (width + 16)
        for v in range(BLOCK_VECS):
            party.costs[v], party.partners[v] = load_doubles(limits + v * DOUBLE_LANES), doubles(-1)
        while index != leaf:
            is_right = party.first >= nodes[nodes[index].left + 1].first
            siblings[depth], index, depth = nodes[index].left + 1 - is_right, nodes[index].left + is_right, depth + 1
        visit(self, &party, leaf)
        for index in reversed(range(depth)):
            visit(self, &party, siblings[index])
        for v in range(BLOCK_VECS):
            party.costs[v].store(limits + v * DOUBLE_LANES)
            party.partners[v].store_converted(found + v * DOUBLE_LANES)


cdef void visit(Partners search, Party* party, Py_ssize_t index) noexcept nogil:
    cdef const Node* node = &search.tree.nodes[index]
    cdef Py_ssize_t i
    cdef bint is_right
    if party.group >= 0 and search.node_groups[index] == party.group:
        return
    if not (
        could_gain(search, party, index, EUCLIDEAN) if has_squares(&search.tree.metric)
        else could_gain(search, party, index, search.tree.metric.kind)
    ):
        return
    if node.column >= 0:
        is_right = party.block.values[node.column * party.block.stride] >= node.cut
        visit(search, party, node.left + is_right)
        visit(search, party, node.left + 1 - is_right)
    else:
        for i in range(distinct_count(node)):
            consider(search, party, copy_point(search.tree, node, i, party.point), node.first + i)


cdef inline bint could_gain(Partners search, const Party* party, Py_ssize_t index, Kind kind) noexcept nogil:
    """Rounding is monotonic and the order of the sum is that of a gauge, so this bound needs no slack."""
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
        gains |= (gauges[v] <= party.costs[v]).bits()
    return gains != 0


cdef inline void consider(Partners search, Party* party, const double* point, Py_ssize_t place) noexcept nogil:
    cdef Doubles[BLOCK_VECS] costs
    cdef Py_ssize_t i, v
    cdef uint32_t ties = 0
    measure_block(&search.tree.metric, point, party.block, costs)
    for v in range(BLOCK_VECS):
        if search.spreads:
            costs[v] = costs[v] / (lanes_of(search.spreads, party, v) + search.spreads[place])
        costs[v] = doubles(INFINITY).where(lanes_of(search.groups, party, v) == search.groups[place], costs[v])
        ties |= (costs[v] == party.costs[v]).bits() << v * DOUBLE_LANES
        party.partners[v] = doubles(place).where(costs[v] < party.costs[v], party.partners[v])
        party.costs[v] = party.costs[v].min(costs[v])
    cdef double* partners = <double*>party.partners
    while ties:
        i, ties = trailing_zeros(ties), ties & (ties - 1)
        if partners[i] < 0 or place ^ (party.first + i) < <Py_ssize_t>partners[i] ^ (party.first + i):
            partners[i] = place


cdef inline Doubles lanes_of(const double* by_place, const Party* party, Py_ssize_t v) noexcept nogil:
    return load_doubles(by_place + party.first + v * DOUBLE_LANES)
