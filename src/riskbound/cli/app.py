"""The list of commands. Each imports the library inside its function, so that --help is quick."""

from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter, UnknownOptionError, UnusedCliTokensError

from riskbound.cli.demo import demo
from riskbound.cli.evaluate import evaluate
from riskbound.cli.export import export
from riskbound.cli.fit import fit
from riskbound.cli.logit import logit
from riskbound.cli.monitor import monitor
from riskbound.cli.predict import predict
from riskbound.cli.show import show
from riskbound.runtime.errors import InputError
from riskbound.runtime.version import __version__

app = App(
    name="riskbound",
    help="Fit a classifier to a table, with a certified bound on its error.",
    version=__version__,
    help_format="plaintext",  # The Markdown parser is slow to import.
    default_parameter=Parameter(negative=()),
    result_action="return_none",
)
_SPARE_WORDS = {"fit": " Name the target with --target.", "logit": " Put the formula in quotes."}
_NO_TARGET = 'logit takes its target from a formula: "low ~ age + smoke".'
COMMANDS: list[Callable[..., None]] = [fit, predict, evaluate, monitor, show, logit, export, demo]
for position, command in enumerate(COMMANDS):
    app.command(command, sort_key=position, help_format="markdown")  # Which reflows lines.


def run(arguments: Sequence[str]) -> None:
    try:
        app(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        words = ["riskbound", *(error.command_chain or ()), "--help"]
        hint = _SPARE_WORDS.get(words[1], "") if isinstance(error, UnusedCliTokensError) else ""
        is_unknown = isinstance(error, UnknownOptionError)
        if is_unknown and words[1] == "logit" and "--target" in arguments:
            raise InputError(_NO_TARGET) from None
        raise InputError(f"{str(error).strip()}{hint}\nSee `{' '.join(words)}`.") from None
