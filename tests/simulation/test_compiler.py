"""Compiled loops are kept on disk under names that change with anything inside them."""

from dataclasses import dataclass
from types import SimpleNamespace

import numba
import numpy as np
import pytest

import bvm_pymc as bvm
from bvm_pymc.families import randomness
from bvm_pymc.simulation import compiler, experiment, history, weights
from bvm_pymc.simulation.policies import ucb
from bvm_pymc.support import jit


@pytest.fixture
def name_of(monkeypatch):
    """Return a loop's name and whether it would be kept, without compiling it."""

    def record(function, is_kept, **options):
        stats = SimpleNamespace(cache_path=None)
        return SimpleNamespace(compile=id, stats=stats, found=(function.__qualname__, is_kept))

    def name(choose=bvm.UCB.choose, family="gaussian", arms=2, signature=()):
        respond = bvm.Bandit([0.5], family).respond
        return compiler.compiled_loop.__wrapped__(choose, respond, arms, signature).found

    monkeypatch.setattr(jit, "compiled", record)
    return name


@pytest.mark.parametrize(
    ("owner", "attribute", "value"),
    [
        (weights.best_of, "__code__", weights.normalise.__code__),
        (ucb, "_INVERSE_ROOTS", np.ones(3)),
        (randomness, "_TAIL", 3.0),
        (history, "RSS", 0),
        (history.History, "_fields", history.History._fields[::-1]),
    ],
    ids=["a helper", "a table", "a sampler's constant", "a field", "an order of fields"],
)
def test_a_change_deep_inside_gives_another_name(name_of, monkeypatch, owner, attribute, value):
    before = name_of()
    assert before == (name_of()[0], True)
    monkeypatch.setattr(owner, attribute, value)
    assert name_of()[0] != before[0]


def test_each_design_has_its_own_name_and_a_users_code_is_never_kept(name_of):
    designs = {"choose": bvm.Uniform.choose, "family": "poisson", "arms": 0}
    others = [name_of(**{key: x}) for key, x in designs.items()]
    assert len({name_of(), name_of(signature=(numba.int64,)), *others}) == 5
    assert not name_of(lambda history, rng, settings, action: 0)[1]


def test_a_loop_replaces_its_own_earlier_versions_on_disk(monkeypatch, tmp_path):
    def files_after(arms, version):
        monkeypatch.setattr(compiler, "_OPTIONS", version)
        compiler.compiled_loop.__wrapped__(bvm.UCB.choose, bvm.UCB.choose, arms, ())
        return set(tmp_path.glob("*/*.nb?"))

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiler.loop._loop, "__code__", _nothing.__code__)
    other = files_after(3, "old")
    old, new = files_after(2, "old") - other, files_after(2, "new")
    assert (len(old), len(new)) == (2, 4)
    assert other < new
    assert not old & new


def _nothing():
    pass


CHOICE, REWARD = 0, 0.0


def choice():
    return CHOICE


@dataclass(frozen=True)
class Edited(bvm.Policy):
    @staticmethod
    def choose(history, rng, settings, action):
        return choice()


class Constant(type(bvm.Bandit([0]).design.family)):
    @staticmethod
    def draw(rng, constants, trials):
        return REWARD


def test_a_policy_class_its_helper_and_a_family_follow_edits_to_their_globals(monkeypatch):
    monkeypatch.setattr(experiment, "COMPILE_ABOVE", 0)
    bandit = bvm.Bandit([0, 0], Constant())
    for arm, reward in ((0, 2.0), (1, 3.0)):
        monkeypatch.setitem(globals(), "CHOICE", arm)
        monkeypatch.setitem(globals(), "REWARD", reward)
        log = bvm.simulate(bandit, Edited(), horizon=3)
        assert (set(log.block), set(log.reward)) == ({arm}, {reward})


def test_a_kernel_works_where_nothing_can_be_kept():
    # numba finds no place for a function without a file, as for one in a read-only folder.
    exec(compile("def double(x): return 2 * x", "<nowhere>", "exec"), scope := {})
    assert jit.kernel(scope["double"])(2) == 4
