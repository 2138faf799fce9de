import os
import random
import shutil
from contextlib import suppress

from broker.threads import survey
from broker.threads.survey import Survey


def is_denied(path, _is_folder):
    return path.endswith("/.env")


def test_a_watched_tree_gives_what_a_fresh_look_gives(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "_WORTH_WATCHING", 0)
    chance, kept = random.Random(0), Survey(str(tmp_path), is_denied)

    def somewhere():
        return tmp_path.joinpath(*chance.choices("abc", k=chance.randint(1, 3)))

    changes = (
        lambda: somewhere().mkdir(parents=True),
        lambda: somewhere().mkdir(parents=True),
        lambda: (somewhere() / chance.choice([".env", ".envrc"])).touch(),
        lambda: (somewhere() / ".env").touch(),
        lambda: (somewhere() / ".env").unlink(),
        lambda: os.rename(somewhere(), somewhere()),
        lambda: chance.random() < 0.3 and shutil.rmtree(somewhere()),
    )
    seen = set()
    for _ in range(600):
        for change in chance.choices(changes, k=3):
            with suppress(OSError):
                change()
        assert sorted(kept.findings()) == sorted(Survey(str(tmp_path), is_denied).findings())
        seen.update(kept.findings())
    assert len(seen) > 30
