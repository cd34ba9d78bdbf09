"""Compile the inner loops as the wheel is built. docs/compilation.md describes the design."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags

OBJECTS = "riskbound/runtime/native/objects"


class Compile(BuildHookInterface):
    def initialize(self, version, build_data):
        source, self._scratch = Path(self.root, "src"), TemporaryDirectory()
        if version == "editable":
            folder, levels = source / OBJECTS, "host"
        else:
            folder, levels = Path(self._scratch.name), "all"
            build_data["force_include"][str(folder)] = OBJECTS
            # The code suits every version of Python, but only one system and family of processors.
            platform = next(tag for tag in platform_tags() if not tag.startswith(("many", "musl")))
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        # pip's isolation reaches a subprocess through PYTHONPATH, so that is added to.
        paths = os.pathsep.join(filter(None, [str(source), os.environ.get("PYTHONPATH")]))
        # A user's settings for Numba must not reach the code.
        variables = {key: each for key, each in os.environ.items() if not key.startswith("NUMBA_")}
        subprocess.run(
            [sys.executable, "-m", "riskbound.runtime.compiler.build", folder, levels],
            env=variables | {"PYTHONPATH": paths},
            check=True,
        )

    def finalize(self, version, build_data, artifact_path):
        self._scratch.cleanup()
