"""The path as it is told: steps, and then how it ends."""

from dataclasses import dataclass, field

from kaon.doctor.findings import Subject

# `UNKNOWN` is for a packet whose fate is decided where Kaon cannot see, as outside the cloud.
DELIVERED, DROPPED, UNKNOWN = "delivered", "dropped", "unknown"


@dataclass(frozen=True)
class Step:
    kind: str
    text: str
    objects: tuple[Subject, ...] = ()


class Ending(Exception):
    def __init__(self, outcome: str, step: Step, command: str | None = None) -> None:
        self.outcome, self.step, self.command = outcome, step, command


def dropped(kind: str, text: str, *objects: Subject, command: str | None = None) -> Ending:
    return Ending(DROPPED, Step(kind, f"Dropped: {text}", objects), command)


@dataclass
class Report:
    steps: list[Step] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def tell(self, kind: str, text: str, *objects: Subject) -> None:
        self.steps.append(Step(kind, text, objects))
