"""`where` with one condition for a whole array spares the reduction that it does not choose."""

import numpy as np
import pytest

import lanewise as lw

FORMS = {
    "sum": lambda flag, x, y: lw.where(flag, x.sum(1), y[:, 0]),
    "second arm": lambda flag, x, y: lw.where(flag, y[:, 0] + 1, x.max(1) * 2),
    "both arms": lambda flag, x, y: lw.where(flag, x.sum(1), x.sum(1) + y[:, 0]),
    "product": lambda flag, x, y: lw.where(flag, x @ x.T, y),
    "half": lambda flag, x, y: lw.where(flag, x.sum(1), y[:, 0]).astype(lw.Float16),
    "by its total": lambda flag, x, y: lw.where(flag & (x.sum() > 0), x.sum(), y[0, 0]),
}


def operands(flag):
    rng = np.random.default_rng(0)
    x, y = (rng.integers(0, 4, shape).astype(np.float32) for shape in ((40, 300), (40, 40)))
    return [lw.tensor(each) for each in (np.array(flag), x, y)]


@pytest.mark.parametrize("flag", [False, True])
@pytest.mark.parametrize("name", FORMS)
def test_either_choice_gives_the_plain_functions_values(device, name, flag):
    given = operands(flag)
    np.testing.assert_array_equal(lw.fuse(FORMS[name])(*given).numpy(), FORMS[name](*given).numpy())


def test_a_bad_index_fails_in_a_sum_that_is_not_chosen(device):
    flag, x, y = operands(False)
    function = lw.fuse(
        lambda flag, x, y, at: lw.where(flag, lw.take(x, at, axis=1).sum(1), y[:, 0])
    )
    with pytest.raises(lw.BoundsError):
        function(flag, x, y, lw.tensor(np.arange(1, 301))).numpy()


def test_a_sum_that_is_not_chosen_does_not_run(sim):
    """Its division by zero would give a warning, which is an error here."""
    function = lw.fuse(lambda flag, x, y: lw.where(flag, (1 / x).sum(1), y[:, 0]))
    function(*operands(False))
    with pytest.warns(lw.DivisionByZeroWarning):
        function(*operands(True))


def test_a_condition_that_is_overwritten_gets_no_branch(sim):
    """A GPU's threads could see it before and after, and part ways."""

    @lw.fuse
    def update(s, x):
        s[...] = lw.where(s > 0, -s, (1 / x).sum())

    s = lw.ones(())
    with pytest.warns(lw.DivisionByZeroWarning):
        update(s, lw.zeros(1000))
    assert s.item() == -1
