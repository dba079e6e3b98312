"""Short games of the model test in tests/soak/person.py, and proof that its oracle can fail."""

import pytest
from live_tools import HANDICAPS

from soak.ledger import Ledger, Violation
from soak.person import Model

STEPS = 80


@pytest.mark.parametrize("seed", [pytest.param(1, marks=pytest.mark.guest), 2])
@pytest.mark.parametrize("setting", ["user", "rootless"])
def test_a_person_and_an_agent_on_the_same_paths_lose_nothing(own_box, setting, seed):
    Model(own_box(setting), seed).play(STEPS)


@pytest.mark.parametrize(("seed", "handicap"), [(3, "few-watches"), (4, "some-batches-lost")])
def test_they_lose_nothing_when_events_are_missed(own_box, seed, handicap):
    Model(own_box(env=HANDICAPS[handicap]), seed).play(STEPS)


@pytest.mark.parametrize(
    ("result", "complaint"),
    [("kept job", "took lines"), ("kept deleted person job", "brought back"), ("kept person", "left out")],
)
def test_the_oracle_objects_to_a_wrong_merge(result, complaint):
    first, edited = {"f": ["kept", "deleted"]}, {"f": ["kept", "person"]}
    ledger = Ledger()
    old = ledger.job_read("f", first["f"], first)
    ledger.person_changed(first, edited)
    ledger.job_wrote_back(old, "job")
    with pytest.raises(Violation, match=complaint):
        ledger.applied(edited, {"f": result.split()}, oldest_job=0)
    ledger.applied(edited, {"f": ["kept", "person", "job"]}, oldest_job=0)
