"""Matches as `tc` filters, and back.

u32 cannot see a VLAN tag that lies beside the frame. A match on one becomes a classic BPF program,
which unlike flower can ask for an untagged frame in every kernel that hosts run.
"""

import re
from collections.abc import Iterator

from kaon.host.shaping.frames import HAS_TAG, TAG, Match, Word

ETHERNET_HEADER = 14
# From the kernel's bpf_common.h.
_LOAD, _AND, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_WORD = 2**32


def arguments(match: Match) -> str:
    if not any(word.offset == HAS_TAG for word in match):
        words = (f"match u32 {w.value:#x} {w.mask:#x} at {w.offset}" for w in match)
        return f"u32 {' '.join(words)}"
    program = [" ".join(map(str, instruction)) for instruction in _program(match)]
    return f"bpf bytecode '{len(program)},{','.join(program)}'"


def parse(shown: str) -> dict[str, Match]:
    """By the class that each feeds. From text, since tc's JSON repeats a key in older versions."""
    matches = {}
    for classid, lines in re.findall(r"flowid (\S+).*\n((?: +match .*\n?)+)", shown):
        words = re.findall(r"match (\w+)/(\w+) at (-?\d+)", lines)
        matches[classid] = tuple(Word(int(at), int(v, 16), int(mask, 16)) for v, mask, at in words)
    for classid, program in re.findall(r"flowid (\S+).* bytecode '\d+,(.*)'", shown):
        operands = [int(instruction.split()[-1]) for instruction in program.split(",")]
        triples = zip(operands[::3], operands[1::3], operands[2::3], strict=False)
        matches[classid] = tuple(Word(_offset(at), value, mask) for at, mask, value in triples)
    return matches


def _program(match: Match) -> Iterator[tuple[int, int, int, int]]:
    for number, word in enumerate(match, 1):
        at = word.offset % _WORD if word.offset in (TAG, HAS_TAG) else ETHERNET_HEADER + word.offset
        to_the_end = 3 * (len(match) - number) + 1
        yield _LOAD, 0, 0, at
        yield _AND, 0, 0, word.mask
        yield _JUMP_IF_EQUAL, 0, to_the_end, word.value
    yield _RETURN, 0, 0, _WORD - 1  # the filter's own class
    yield _RETURN, 0, 0, 0


def _offset(operand: int) -> int:
    return operand - _WORD if operand - _WORD in (TAG, HAS_TAG) else operand - ETHERNET_HEADER
