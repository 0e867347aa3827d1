"""A model saved by any release opens, whole, in this one."""

import gzip
import pickle
import pickletools

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastml._base.state import FORMAT_VERSION
from tests.discovery import public_classes
from tests.saved.record import FOLDER, observe

FILES = sorted(FOLDER.glob("format-*/*.pickle.gz"))
every_file = pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.name[:-10]}")


@every_file
def test_it_loads_and_says_what_it_said(path):
    model, X, said = pickle.loads(gzip.decompress(path.read_bytes()))
    says = observe(model, X)
    assert said
    for name, expected in said.items():
        if expected.dtype.kind == "f":
            assert_allclose(says[name], expected, rtol=1e-6, atol=1e-6, err_msg=name)
        else:
            assert_array_equal(says[name].astype(str), expected.astype(str), err_msg=name)


@every_file
def test_it_names_nothing_private_of_another_library(path):
    """NumPy keeps its own pickles loadable. Other libraries may move their insides."""
    texts = [text for _, text, _ in pickletools.genops(gzip.decompress(path.read_bytes())) if isinstance(text, str)]
    assert not [text for text in texts if text.startswith(("scipy.", "sklearn.", "pandas.", "fastml._"))]


def test_every_estimator_has_a_file_in_the_current_format():
    recorded = {
        path.name.removesuffix(".pickle.gz") for path in FILES if path.parent.name == f"format-{FORMAT_VERSION}"
    }
    assert not {cls.__name__ for cls in public_classes()} - recorded, "Run: python -m tests.saved.record"
