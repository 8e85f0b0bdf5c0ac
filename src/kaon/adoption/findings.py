"""What does not come over as it is."""

from collections import defaultdict

from kaon.store.tables import Value, replace


class Finding(Value):
    """One cause. If it is no `loss`, the objects work as before, though they may look otherwise."""

    loss: bool
    kind: str
    what: str
    remedy: str
    objects: tuple[str, ...] = ()


class Findings:
    def __init__(self) -> None:
        self._objects: dict[Finding, list[str]] = defaultdict(list)
        self._explained: set[tuple[str, str, str]] = set()

    def loss(self, kind: str, name: str, what: str, remedy: str) -> None:
        self._objects[Finding(loss=True, kind=kind, what=what, remedy=remedy)].append(name)

    def note(self, kind: str, name: str, what: str, remedy: str = "") -> None:
        self._objects[Finding(loss=False, kind=kind, what=what, remedy=remedy)].append(name)

    def explain(self, kind: str, object_id: str, field: str = "") -> None:
        """A finding tells why this field differs, or the object is missing, so no other need."""
        self._explained.add((kind, object_id, field))

    def is_explained(self, kind: str, object_id: str, field: str = "") -> bool:
        return (kind, object_id, field) in self._explained

    def listed(self) -> list[Finding]:
        """Losses first."""
        found = (
            replace(cause, objects=tuple(filter(None, names)))
            for cause, names in self._objects.items()
        )
        return sorted(found, key=lambda finding: not finding.loss)
