"""The number that each class of annotations has in a mask."""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

_HIGHEST = 65535


@dataclass(frozen=True)
class ClassNumbers:
    by_name: dict[str, int]  # in any letter case
    unannotated: int = 0

    @classmethod
    def of(cls, classes: Iterable[str] | Mapping[str, int], unannotated: int) -> "ClassNumbers":
        """A list counts from 1."""
        firsts: dict[str, str] = {}
        for name in [classes] if isinstance(classes, str) else classes:
            firsts.setdefault(name.casefold(), name)
        by_name = {name: number for number, name in enumerate(firsts.values(), 1)}
        if isinstance(classes, Mapping):
            if not all(isinstance(it, int) or hasattr(it, "__index__") for it in classes.values()):
                raise ValueError("classes must map each name to a whole number")
            by_name = {name: operator.index(classes[name]) for name in firsts.values()}
            if any(by_name[firsts[it.casefold()]] != number for it, number in classes.items()):
                raise ValueError("classes has one name twice, with different numbers")
        elif unannotated in by_name.values():
            raise ValueError(f"unannotated is {unannotated}, which is the number of a class")
        if max(map(abs, [*by_name.values(), operator.index(unannotated)])) > _HIGHEST:
            raise ValueError(f"the numbers of classes must be from {-_HIGHEST} to {_HIGHEST}")
        return cls(by_name, unannotated)

    @property
    def names(self) -> list[str]:
        """By number. Classes that share one share a name, and an unused number has none."""
        counted = {name: it for name, it in self.by_name.items() if it and it != self.unannotated}
        counted |= {name: 0 for name, it in self.by_name.items() if not it}
        highest = max(counted.values(), default=-1)
        names = [", ".join(it for it in counted if counted[it] == n) for n in range(highest + 1)]
        return [names[0] or "background", *names[1:]] if names else []
