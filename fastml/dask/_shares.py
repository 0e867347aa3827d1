"""Which worker fits on which rows: those that it already holds."""

from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from distributed import Client, futures_of

from fastml.dask._partitions import Parts, Rows, count_rows, in_row_blocks, line_up, take
from fastml.dask._transport import lost_worker


class _Block(NamedTuple):
    rows: Rows  # of futures
    size: int  # the rows that have any weight
    holders: list[str]


def share_out(client: Client, training: Rows, evaluations: list[Rows]) -> dict[str, list[list[Rows]]]:
    """For each worker that holds training rows: its blocks of those, and then of each evaluation set."""
    shares: dict[str, list[_Block]] = {}
    for block in _blocks(client, training):
        shares.setdefault(_least_loaded(block.holders, shares), []).append(block)
    sets = [shares, *(_spread(client, _blocks(client, rows), list(shares)) for rows in evaluations)]
    return {address: [[block.rows for block in each[address]] for each in sets] for address in shares}


def _blocks(client: Client, rows: Rows) -> list[_Block]:
    """Those with any weight, computed and in order."""
    if not dask.is_dask_collection(rows["X"]):
        raise TypeError("When X is a Dask array or DataFrame, each X in eval_set must be one too.")
    blocks, sizes = line_up(_persist(client, rows), partial(_cut_up, client), partial(client.submit, pure=False))
    if not any(sizes):
        raise ValueError("X has no rows: all its partitions are empty.")
    if "sample_weight" in rows:
        sizes = client.gather(client.map(np.count_nonzero, [block["sample_weight"] for block in blocks]))
        if not any(sizes):
            raise ValueError("sample_weight is zero for every row. At least one weight must be positive.")
    holders = client.who_has([block["X"] for block in blocks])
    if not all(holders.values()):
        raise lost_worker()
    return [
        _Block(block, size, sorted(holders[block["X"].key])) for block, size in zip(blocks, sizes, strict=True) if size
    ]


def _persist(client: Client, rows: Rows) -> Rows:
    """Collections of a kind go together, so that what they have in common is computed once."""
    lazy = {name: in_row_blocks(values, name) for name, values in rows.items() if dask.is_dask_collection(values)}
    arrays = [name for name in lazy if isinstance(lazy[name], da.Array)]
    for names in filter(None, (arrays, [name for name in lazy if name not in arrays])):
        rows = rows | dict(zip(names, client.persist([lazy[name] for name in names]), strict=True))
    return rows


def _cut_up(client: Client, persisted: Any) -> Parts:
    parts = sorted(futures_of(persisted), key=lambda part: part.key[1:])
    return Parts(parts, client.gather(client.map(count_rows, parts)))


def _least_loaded(addresses: list[str], shares: dict[str, list[_Block]]) -> str:
    return min(addresses, key=lambda address: sum(block.size for block in shares.get(address, [])))


def _spread(client: Client, blocks: list[_Block], addresses: list[str]) -> dict[str, list[_Block]]:
    """Every peer needs some of an evaluation set, and only peers can hold it, so these rows may have to move."""
    shares: dict[str, list[_Block]] = {address: [] for address in addresses}
    if sum(block.size for block in blocks) < len(addresses):
        raise ValueError(f"Each set in eval_set needs at least one row for each of the {len(addresses)} workers.")
    for block in blocks:
        shares[_least_loaded([at for at in block.holders if at in shares] or addresses, shares)].append(block)
    for share in shares.values():
        if not share:
            lender = max(shares.values(), key=lambda blocks: sum(block.size for block in blocks))
            last = lender.pop()
            if last.size > 1:
                lender.append(_some_rows(client, last, 0, last.size - 1))
            share.append(_some_rows(client, last, last.size - 1, last.size))
    return shares


def _some_rows(client: Client, block: _Block, start: int, stop: int) -> _Block:
    weights = block.rows.get("sample_weight")
    rows = {name: client.submit(_take_weighty, part, weights, slice(start, stop)) for name, part in block.rows.items()}
    return _Block(rows, stop - start, block.holders)


def _take_weighty(part: Any, weights: Any, rows: slice) -> Any:
    return take(part, rows if weights is None else np.flatnonzero(weights)[rows])
