"""LLVM as a back end: one self-contained object file for a function, a signature and a level."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from llvmlite import binding as llvm
from numba import config
from numba.core.compiler_lock import global_compiler_lock

from riskbound.runtime.compiler.frontend import numba_type, translate
from riskbound.runtime.compiler.wrapper import entry_point
from riskbound.runtime.native.processor import Level
from riskbound.runtime.native.signatures import Signature

_SUPPORT = Path(__file__).with_name("support.ll")
_FROM_NUMBA = ("numba", "NRT_", "_numba", "_ZN")


@global_compiler_lock
def object_code(
    name: str, function: Callable[..., Any], signature: Signature, level: Level
) -> bytes:
    """It defines the one symbol `name`."""
    if config.DISABLE_JIT:
        raise RuntimeError(f"{function.__name__} has to be compiled. Unset NUMBA_DISABLE_JIT.")
    translated = translate(function, tuple(map(numba_type, signature)), level.vector_bytes)
    module = llvm.parse_assembly(str(entry_point(name, translated, signature)))
    module.link_in(translated.library.module, preserve=True)
    support = llvm.parse_assembly(_SUPPORT.read_text("utf-8"))
    support.triple, support.data_layout = module.triple, module.data_layout
    module.link_in(support)
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != name:
            symbol.linkage = "internal"
    _optimise(module, _machine(level))
    if needed := [
        each.name
        for each in module.functions
        if each.is_declaration and each.name.startswith(_FROM_NUMBA)
    ]:
        raise TypeError(f"{function.__name__} needs Numba's library to run: {', '.join(needed)}.")
    return _machine(level).emit_object(module)


def _optimise(module: Any, machine: Any) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization, tuning.slp_vectorization = True, False
    builder = llvm.create_pass_builder(machine, tuning)
    # Reference counts would keep loops from vectorising. Most cancel once the calls are inlined.
    pruning = llvm.create_new_module_pass_manager()
    pruning.add_always_inliner_pass()
    pruning.add_instruction_combine_pass()
    pruning.add_refprune_pass()
    pruning.run(module, builder)
    passes = builder.getModulePassManager()
    passes.add_refprune_pass()
    passes.run(module, llvm.create_pass_builder(machine, tuning))


_machine = cache(Level.machine)
