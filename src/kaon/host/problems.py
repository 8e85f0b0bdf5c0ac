"""What a daemon says of trouble that lasts."""

from collections.abc import Callable, Sequence


class Problems:
    """Says each problem when it arises, and not on every round that finds it again."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self.current: Sequence[str] = ()

    def note(self, *problems: str) -> None:
        for problem in problems:
            if problem not in self.current:
                self._say(problem)
        self.current = problems
