import pytest
from support.model_responses import make_skill_text

from scholiast import ScholiastError

pytestmark = pytest.mark.slow


@pytest.fixture
def skill_directory(home):
    return home / "experts/default/skills/publish"


@pytest.mark.postgres
def test_a_restored_skill_has_its_exact_bytes(expert, add_skill, skill_directory):
    image = bytes(range(256))
    add_skill(expert, **{"assets/logo.png": image})
    revision = expert.skills.show("publish").revision
    add_skill(expert, make_skill_text(body="Other."))
    expert.skills.disable("publish")
    assert not skill_directory.exists()
    assert not expert.skills.list()[0].enabled
    expert.skills.restore("publish", revision)
    assert (skill_directory / "assets/logo.png").read_bytes() == image
    assert expert.skills.show("publish").revision == revision


def test_an_edit_on_disk_is_not_loaded_or_overwritten_until_it_is_imported(
    model, expert, add_skill, skill_directory, run_cli
):
    add_skill(expert)
    (skill_directory / "SKILL.md").write_text(make_skill_text(body="Smash them."))
    model.default = "Done."
    assert "edited on disk" in expert.run("/publish now").notices[0]
    assert "Smash" not in str(model.requests)
    with pytest.raises(ScholiastError, match="edited on disk"):
        add_skill(expert, make_skill_text(body="Other."))
    assert "+Smash them." in run_cli("skills", "diff", "publish").stdout
    assert "skills adopt publish" in run_cli("doctor", status=1).stdout
    run_cli("skills", "adopt", "publish", "--yes")
    run_cli("run", "/publish now")
    assert "Smash" in str(model.requests)
    run_cli("doctor")


def test_a_restore_quarantines_a_directory_with_an_outside_symlink(expert, add_skill, home, skill_directory):
    add_skill(expert)
    (skill_directory / "link").symlink_to(home)
    expert.skills.restore("publish")
    assert all(result.ok for result in expert.doctor())
    assert list(home.glob("experts/default/edited/*/publish/link"))
