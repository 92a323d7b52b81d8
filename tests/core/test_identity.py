import pytest

from scholiast import ScholiastError
from scholiast.core.identity import Person, act_as, get_current_actor, require_explicit_actor


def test_the_actor_defaults_to_the_user_of_the_process(monkeypatch):
    monkeypatch.setenv("SCHOLIAST_PERSON", " Maren  Holt ")
    assert get_current_actor() == Person("Maren Holt", "owner")


def test_a_server_has_no_default_actor():
    member = Person("otto", "reader")
    with require_explicit_actor():
        with act_as(member):
            assert get_current_actor() == member
        with pytest.raises(ScholiastError, match="no actor is set"):
            get_current_actor()
    assert get_current_actor().role == "owner"
