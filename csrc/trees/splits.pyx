"""The best split of a node among one panel's features, from their histograms."""

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.algorithm cimport sort

from fastml._native.common.bitset cimport bitset_bytes, put_bit
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, Pair, Pairs, doubles
from fastml._native.common.team cimport blocks
from fastml._native.trees.binned cimport BinnedTable, Feature, FeatureList, Panel
from fastml._native.trees.chance cimport chance_choices
from fastml._native.trees.gain cimport Bounds, Penalties, bounded_split_scores, free_split_scores, leaf_score
from fastml._native.trees.histograms cimport fill_implicit

cdef double ROUNDING_NOISE = 1e-13  # relative to a node's scores; a gain below it is no gain
cdef int TIE_BITS = 22              # gains that differ only in these last bits are tied


@cython.final
cdef class SplitFinder:
    def __init__(self, BinnedTable table, rules, int threads):
        self.table = table
        self.penalties = Penalties(rules.reg_lambda, rules.reg_alpha, max(rules.min_child_weight, DBL_MIN))
        self.gamma, self.cat_smooth = rules.gamma, rules.cat_smooth
        self.max_cat_to_onehot, self.max_cat_threshold = rules.max_cat_to_onehot, rules.max_cat_threshold
        self.directions = rules.monotone_directions
        self.is_free = not (rules.reg_alpha or rules.max_delta_step or rules.monotone_directions.any())
        self.room = table.most_codes + 64
        self.fewest_rows = rules.min_child_rows
        self.candidates.resize(threads * self.room * table.n_layers)
        self.scores.resize(threads * self.room)
        self.ranking.resize(threads * self.room)
        self.right_categories.resize(threads * self.room)

    cdef Search begin(self, Pair total, double n_rows, Bounds bounds, int thread) noexcept nogil:
        cdef Py_ssize_t mine = thread * self.room
        cdef Search search
        search.total, search.n_rows, search.bounds = total, n_rows, bounds
        search.parent_score = leaf_score(total, self.penalties, bounds)
        search.best.feature = NULL
        search.layer = search.bin_layer = self.room * (self.table.n_layers - 1)
        search.candidates, search.scores = &self.candidates[mine * self.table.n_layers], &self.scores[mine]
        search.ranking, search.right_categories = &self.ranking[mine], &self.right_categories[mine]
        return search

    cdef Search search(
        self, const Panel* panel, Pair* histogram, Bounds bounds, FeatureList* features, const uint8_t* allowed,
        bint is_root, int thread
    ) noexcept nogil:
        """A root strikes from the list the features that can split no node of its tree."""
        cdef Py_ssize_t i, kept = 0, bin_layer = panel.n_slots - panel.layer_slots
        cdef const Feature* feature
        cdef Search search = self.begin(histogram[0], histogram[bin_layer].h(), bounds, thread)
        search.bin_layer = bin_layer
        for i in range(features.count):
            feature = &self.table.features[features.numbers[i]]
            if (not allowed[feature.index] or self.try_feature(&search, feature, histogram)) and is_root:
                features.numbers[kept] = features.numbers[i]
                kept += 1
        if is_root:
            features.count = kept
        return search

    cdef bint try_feature(self, Search* search, const Feature* feature, Pair* histogram) noexcept nogil:
        """One child lacks the implicit bin. Returns whether the others weigh enough for it, as sparse ones may not."""
        if feature.implicit >= 0:
            if fill_implicit(feature, histogram) < self.penalties.min_child_weight:
                return False
            if search.bin_layer:
                fill_implicit(feature, histogram + search.bin_layer)
        search.missing = NULL
        if feature.n_codes > feature.n_bins:
            search.missing = histogram + feature.slot + feature.n_bins
        if feature.categorical:
            self.try_subsets(search, feature, histogram + feature.slot)
        else:
            self.try_thresholds(search, feature, histogram + feature.slot)
        return True

    cdef void try_thresholds(self, Search* search, const Feature* feature, const Pair* bins) noexcept nogil:
        cdef int code
        if self.try_bins(search, feature, bins, feature.n_bins):
            code = search.best.last_left + 1
            while code < feature.n_bins and is_nothing(bins[code]):
                code += 1
            search.best.first_right = code

    cdef bint try_bins(self, Search* search, const Feature* feature, const Pair* bins, int count) noexcept nogil:
        """Try a cut after each bin. The bins may be the search's own candidates."""
        cdef int layer
        for layer in range(self.table.n_layers):
            running_sums(bins + layer * search.bin_layer, count, search.candidates + layer * search.layer)
        return self.try_candidates(search, feature, count)

    cdef void try_subsets(self, Search* search, const Feature* feature, const Pair* bins) noexcept nogil:
        """The best subset is a run from one end of the categories ranked by G / H (Fisher, 1958).

        Smoothing pulls the rare categories, whose ratio is mostly noise, away from the ends.
        """
        cdef bint one_at_a_time = feature.n_bins < self.max_cat_to_onehot
        cdef int code, rank, layer, count = 0
        cdef Pair* candidates
        for code in range(feature.n_bins):
            search.ranking[count].first = bins[code].g() / (bins[code].h() + self.cat_smooth)
            search.ranking[count].second = code
            count += bins[code].h() > 0
        sort(search.ranking, search.ranking + count)
        for layer in range(self.table.n_layers):
            candidates = search.candidates + layer * search.layer
            for rank in range(count):
                candidates[rank] = bins[layer * search.bin_layer + search.ranking[rank].second]
            if not one_at_a_time:
                running_sums(candidates, count, candidates)
        if not one_at_a_time:
            for rank in range(self.max_cat_threshold, count - 1 - self.max_cat_threshold):
                search.candidates[rank] = search.total  # too many categories on both sides
        if self.try_candidates(search, feature, count):
            # Categories that the node has not seen go with the missing values.
            memset(search.right_categories, 0 if search.best.missing_left else 0xFF, bitset_bytes(feature.n_bins))
            for rank in range(count):
                put_bit(
                    search.right_categories, search.ranking[rank].second,
                    rank != search.best.last_left if one_at_a_time else rank > search.best.last_left,
                )

    cdef bint try_candidates(self, Search* search, const Feature* feature, int count) noexcept nogil:
        """Try them with the missing values on each side, and say whether one is the best split so far."""
        cdef int lane
        for lane in range(DOUBLE_LANES):
            search.candidates[count + lane] = search.total  # fills the last vector with splits that are refused
        cdef bint improved = self.try_side(search, feature, count, False)
        if not search.missing or is_nothing(search.missing[0]):
            if improved:  # with nothing to learn from, gaps will follow the larger child
                search.best.missing_left = 2 * search.best.left.h() > search.total.h()
            return improved
        return self.try_side(search, feature, count, True) or improved

    cdef bint try_side(self, Search* search, const Feature* feature, int count, bint missing_left) noexcept nogil:
        cdef Pair extra_left = search.missing[0] if missing_left else Pair.of(0, 0)
        cdef double top = score_candidates(
            search, count, extra_left, self.penalties, self.is_free, self.directions[feature.index]
        )
        if search.layer:
            top = refuse_few_rows(
                search, count, search.missing[search.bin_layer].h() if missing_left else 0, self.fewest_rows
            )
        cdef double noise = ROUNDING_NOISE * fabs(top), gain = top - search.parent_score
        cdef double merit = gain
        cdef int first = 0
        if feature.categorical and feature.n_bins >= self.max_cat_to_onehot and self.cat_smooth:
            merit = gain - chance_choices(count) * self.chance_gain
        if not (gain > noise and merit > 0 and gain >= self.gamma and is_better(merit, feature, &search.best)):
            return False
        while search.scores[first] < top - noise:
            first += 1
        search.best.gain, search.best.merit, search.best.feature = gain, merit, feature
        search.best.last_left, search.best.missing_left = first, missing_left
        search.best.left = search.candidates[first] + extra_left
        return True


cdef bint is_better(double merit, const Feature* feature, const Split* best) noexcept nogil:
    """Ties go to the earlier column, so the order in which features are searched does not matter."""
    if not best.feature:
        return True
    if tie_class(merit) == tie_class(best.merit):
        return feature.index < best.feature.index
    return merit > best.merit


cdef inline bint is_nothing(Pair sums) noexcept nogil:
    return sums.g() == 0 and sums.h() == 0


cdef double refuse_few_rows(const Search* search, int count, double extra_left, double fewest) noexcept nogil:
    """Strike out the scores of candidates that leave a child too few rows, and return the highest left."""
    cdef double left, top = -INFINITY
    cdef Py_ssize_t i
    for i in range(count):
        left = search.candidates[search.layer + i].h() + extra_left
        search.scores[i] = search.scores[i] if min(left, search.n_rows - left) >= fewest else -INFINITY
        top = max(top, search.scores[i])
    return top


cdef inline uint64_t tie_class(double gain) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &gain, sizeof(bits))
    return (bits + (1 << (TIE_BITS - 1))) >> TIE_BITS


cdef inline void running_sums(const Pair* bins, Py_ssize_t count, Pair* out) noexcept nogil:
    """Sums are exact, so they can be regrouped: each four wait for one addition rather than four."""
    cdef Pair before = Pair.of(0, 0), one, two, three, four
    cdef Py_ssize_t i
    for i in range(0, count - 3, 4):
        one = bins[i]
        two = one + bins[i + 1]
        three = two + bins[i + 2]
        four = three + bins[i + 3]
        out[i] = before + one
        out[i + 1] = before + two
        out[i + 2] = before + three
        before += four
        out[i + 3] = before
    for i in range(count - count % 4, count):
        before += bins[i]
        out[i] = before


cdef inline double score_candidates(
    const Search* search, int count, Pair extra_left, Penalties penalties, bint is_free, int direction
) noexcept nogil:
    """Store the children's total score for each candidate, and return the highest."""
    cdef Pairs total = Pairs.all(search.total), extra = Pairs.all(extra_left), left, right
    cdef Doubles scores, refused = doubles(-INFINITY), top = refused
    cdef const Pair* candidates = search.candidates
    cdef double* out = search.scores
    cdef Bounds bounds = search.bounds
    cdef Py_ssize_t i
    for i in range(blocks(count, DOUBLE_LANES)):
        left = Pairs.load(candidates + i * DOUBLE_LANES) + extra
        right = total - left
        if is_free:
            scores = free_split_scores(left, right, penalties)
        else:
            scores = bounded_split_scores(left, right, penalties, bounds, direction)
        scores = scores.where(left.h.min(right.h) >= penalties.min_child_weight, refused)
        scores.store(out + i * DOUBLE_LANES)
        top = scores.max(top)
    return top.largest()
