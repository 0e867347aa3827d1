"""scikit-learn's metadata routing, from an ensemble to its members."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils import metadata_routing as routing

from fastml._base.tables import rows_of


def router_to(member: Any, ensemble: Any, callees: dict[str, str]) -> routing.MetadataRouter:
    """`callees` names the member's method that each of the ensemble's calls."""
    mapping, requests = routing.MethodMapping(), routing.get_routing_for_object(member)
    for caller, callee in callees.items():
        mapping.add(caller=caller, callee=callee)
    if isinstance(requests, routing.MetadataRequest):  # a member's weights are its draws, and never the user's
        requests.fit.add_request(param="sample_weight", alias=False)
    router = routing.MetadataRouter(type(ensemble).__name__).add_self_request(ensemble)
    return router.add(estimator=requests, method_mapping=mapping)


def route(ensemble: Any, caller: str, params: dict[str, Any]) -> dict[str, Any]:
    """What the members are to be given."""
    if not params:
        return {}
    if not get_config()["enable_metadata_routing"]:
        raise ValueError(
            f"{caller} passes {sorted(params)} on only after sklearn.set_config(enable_metadata_routing=True)."
        )
    (routed,) = routing.process_routing(ensemble, caller, **params).estimator.values()
    return routed


def for_rows(params: dict[str, Any], rows: np.ndarray, n_rows: int) -> dict[str, Any]:
    """Those that have an entry for each of the n_rows are cut down to these rows."""
    return {name: rows_of(value, rows) if _length(value) == n_rows else value for name, value in params.items()}


def _length(value: Any) -> int | None:
    return len(value) if isinstance(value, list | tuple) else next(iter(getattr(value, "shape", ())), None)
