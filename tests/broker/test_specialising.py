from broker.specialising import with_own_bytecode


class Root:
    def name(self, first="a", *, second="b"):
        return first + second

    def replaced(self):
        return "root"


class Middle(Root):
    def name(self, first="c", *, second="d"):
        return super().name() + first + second


@with_own_bytecode
class Leaf(Middle):
    def replaced(self):
        return "leaf"


def test_inherited_methods_are_copies_that_do_the_same():
    assert Leaf.name.__code__ is not Middle.name.__code__
    assert (Leaf().name(), Leaf().replaced(), Middle().replaced()) == ("abcd", "leaf", "root")
