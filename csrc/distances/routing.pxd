from fastml._native.common.rows cimport Rows
from fastml._native.common.team cimport Team
from fastml._native.distances.node cimport Node


cdef tuple group_by_node(const Node* nodes, Py_ssize_t enough, Rows points, Team team)
