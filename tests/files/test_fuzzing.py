from itertools import islice

import pytest

from fuzzing import fuzz


@pytest.mark.parametrize("target", ["readers", "container"])
def test_damaged_input_is_accepted_or_refused_and_never_crashes(target, tmp_path):
    assert set(islice(fuzz(target, tmp_path), 300)) == {True, False}
