from broker.threads.plan import Mount, Plan
from broker.threads.seatbelt import profile


def test_protections_come_after_what_they_narrow():
    plan = Plan([Mount("/p", "/p", True), Mount("/usr", "/usr")], read_only={"/p/.git/hooks"})
    plan.hide("/p/.env", "/kit/hidden")
    lines = profile(plan, "/kit/door.sock", [4000], [3000]).splitlines()
    assert lines[1] == "(deny default)"
    opened = lines.index('(allow file-write* (subpath "/p"))')
    for protection in (
        '(deny file-write* (subpath "/p/.git/hooks"))',
        '(deny file-write-unlink (literal "/p/.git"))',
        '(deny file-read* (subpath "/p/.env"))',
    ):
        assert lines.index(protection) > opened
    assert '(deny file-write* (subpath "/usr"))' in lines
    assert [line for line in lines if "network" in line] == [
        '(allow network-outbound (remote unix-socket (literal "/kit/door.sock")))',
        '(allow network-outbound (remote unix-socket (subpath "/kit/ssh")))',
        '(allow network-outbound (remote tcp "localhost:4000"))',
        '(allow network-outbound (remote tcp "localhost:3000"))',
        '(allow network-bind network-inbound (local tcp "localhost:3000"))',
    ]


def test_a_path_stays_text():
    odd = '/p")) (allow default) ((\\'
    assert '(subpath "/p\\")) (allow default) ((\\\\"))' in profile(Plan([Mount(odd, odd)]), "/door", [], [])
