from broker.admin.console.logins import CODE_SECONDS, Logins
from broker.admin.proof import Prover

ADMIN = Prover("slot", "ops")


def test_a_code_works_once_however_it_is_typed():
    logins = Logins()
    code = logins.new_code(ADMIN, 60, now=0)
    token = logins.redeem(code.lower().replace("-", " "), now=1)
    assert logins.admits(token, now=2)
    assert logins.redeem(code, now=2) is None
    assert not logins.admits(code, now=2)


def test_a_code_lapses():
    logins = Logins()
    assert logins.redeem(logins.new_code(ADMIN, 60, now=0), now=CODE_SECONDS) is None


def test_guessing_voids_the_code_and_no_login():
    logins = Logins()
    token = logins.redeem(logins.new_code(ADMIN, 60, now=0), now=0)
    code = logins.new_code(ADMIN, 60, now=0)
    for guess in range(20):
        assert logins.redeem(f"{guess:08}", now=1) is None
    assert logins.redeem(code, now=1) is None
    assert logins.admits(token, now=1)
    assert logins.redeem(logins.new_code(ADMIN, 60, now=2), now=2)


def test_only_a_touch_extends_a_login():
    logins = Logins()
    token = logins.redeem(logins.new_code(ADMIN, 60, now=0), now=0)
    logins.touch(token, now=30)
    assert logins.admits(token, now=89)
    logins.touch(token, now=90)
    assert not logins.admits(token, now=90)
    assert not logins.sweep(now=90)


def test_a_handed_over_login_lasts_seconds():
    logins = Logins()
    first = logins.redeem(logins.new_code(ADMIN, 60, now=0), now=0)
    logins.hand_over(first, "reload-1", now=0)
    second = logins.redeem("reload-1", now=1)
    assert (logins.admits(first, now=1), logins.admits(second, now=1)) == (False, True)
    assert logins.prover_of(second) == ADMIN
    logins.hand_over(second, "reload-2", now=1)
    assert logins.redeem("reload-2", now=11) is None
