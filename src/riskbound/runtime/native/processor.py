"""The instruction sets that code is compiled for, and which of them this processor has."""

import os
import platform
from typing import NamedTuple

from llvmlite import binding as llvm

from riskbound.runtime.errors import InputError

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


class Level(NamedTuple):
    name: str
    cpu: str  # It must imply no more instructions than `features` lists.
    features: frozenset[str]
    vector_bytes: int = 64

    def machine(self) -> llvm.TargetMachine:
        target = llvm.Target.from_triple(llvm.get_process_triple())
        features = ",".join(f"+{each}" for each in sorted(self.features))
        relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
        return target.create_target_machine(self.cpu, features, 3, relocation, jit=True)


_V2 = frozenset({"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"})
_V3 = _V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
_V4 = _V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
# LLVM's own x86-64-v4 would keep the loops that it vectorises to half a register.
_X86 = (
    Level("avx512vnni", "x86-64-v3", _V4 | {"avx512vnni"}, vector_bytes=128),
    Level("avx512", "x86-64-v3", _V4, vector_bytes=128),
    Level("avx2", "x86-64-v3", _V3),
    Level("baseline", "x86-64", frozenset()),
)
# The best comes first. On Arm, the baseline has NEON and fused multiply-adds.
LEVELS = (
    _X86
    if platform.machine().lower() in ("x86_64", "amd64")
    else (Level("baseline", "generic", frozenset()),)
)


def is_supported(level: Level) -> bool:
    """LLVM reports only the features whose registers the operating system saves."""
    return not level.features or level.features <= {
        name for name, is_present in llvm.get_host_cpu_features().items() if is_present
    }


def chosen_level() -> Level:
    """The best that the processor has, and no better than RISKBOUND_PROCESSOR."""
    names = [level.name for level in LEVELS]
    if (limit := os.environ.get("RISKBOUND_PROCESSOR") or names[0]) not in names:
        raise InputError(f"RISKBOUND_PROCESSOR must be one of {', '.join(names)}, not {limit!r}.")
    return next(filter(is_supported, LEVELS[names.index(limit) :]))


LEVEL = chosen_level()
