import io
import json
import re
from dataclasses import dataclass

import polars as pl
import pytest

from riskbound.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def csv(self):
        assert self.status == 0, self.err
        return pl.read_csv(io.StringIO(self.out), infer_schema=False)


@pytest.fixture
def run(capsys):
    """Run the command line in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        # A loop whose source was edited is compiled by whichever test first needs it.
        return Outcome(ending.value.code, out, re.sub("Compiling for .*\n", "", err))

    return run
