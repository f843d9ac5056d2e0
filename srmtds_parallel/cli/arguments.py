"""The commands and their flags. Flags that are settings derive from `settings.DECLARATIONS`."""

import argparse
import difflib
import os
import re
from typing import Any, NoReturn

from .. import registry
from .._version import __version__
from ..errors import InputError
from ..service.settings import SERVICE_DECLARATIONS
from ..settings import DECLARATIONS, LABEL_RULES, read_config
from ..support import values
from ..support.declarations import COLUMNS, LEARNER, READING, Declaration

_DATA = (
    "files, folders or quoted patterns, here or in s3://, read in order; - for standard input; "
    "kafka://HOST:PORT/TOPIC; or a generator: gen:waveform40,rows=100000"
)
_TABLES = ".csv, .tsv, .parquet, .jsonl or .json, perhaps with .gz"
_EXAMPLES = """examples:
  srmtds data.csv --save model.srmtds
  srmtds gen:waveform40,rows=1000000 --learner srmtds --trees 5 --workers 5
  srmtds predict model.srmtds new.csv --proba --explain 3
  srmtds drift model.srmtds new.csv
  srmtds serve --state live/ --from-model model.srmtds
  srmtds prices.csv --task regression --interval 0.9 --predictions tested.csv
  srmtds sales.csv --entity store --horizon 7d --quantiles 0.05,0.5,0.95 --save sales.srmtds
"""
# The help of a command that trains opens with these.
_MOST_USED = ("target", "learner", "task", "save", "report", "test", "prequential", "shuffle")
_MOST_USED_TITLE = "the flags that most people need"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        raw = argparse.RawDescriptionHelpFormatter
        super().__init__(allow_abbrev=False, formatter_class=raw, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")

    def parse_all(self, arguments: list[str]) -> argparse.Namespace:
        """Flags and other arguments may come in any order."""
        options, unknown = self.parse_known_intermixed_args(arguments)
        if unknown:
            flag = unknown[0].partition("=")[0]
            close = difflib.get_close_matches(flag, self._option_string_actions, 1)
            hint = f". Did you mean {close[0]}?" if close else ""
            self.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
        return options

    def add_settings(self, *groups: str, but: tuple[str, ...] = ()) -> None:
        """Flags for the settings of some groups, or of all."""
        sections: dict[str, Any] = {}
        first = () if groups else _MOST_USED
        for name in dict.fromkeys([*first, *DECLARATIONS]):
            setting = DECLARATIONS[name]
            if name not in but and (not groups or setting.group in groups or name in groups):
                title = _MOST_USED_TITLE if name in first else setting.group
                if title not in sections:
                    sections[title] = self.add_argument_group(title)
                _add_setting(sections[title], setting)
        if first and not but:  # An experiment's own flags come before them.
            self._action_groups.append(self._action_groups.pop(1))
        self.add_argument("--config", metavar="FILE", help="settings from a TOML file; flags win")

    def add_output(self, json: bool = True) -> None:
        if json:
            self.add_argument("--json", action="store_true", help="print the report as JSON")
        self.add_argument("-q", "--quiet", action="store_true", help="no progress and no warnings")
        self.add_argument("-v", "--verbose", action="store_true", help="show the workers' logs too")


def _add_setting(section: Any, setting: Declaration) -> None:
    kind, default = setting.kind, setting.default
    action = "append" if kind.repeats else None
    options: dict[str, Any] = {"metavar": kind.metavar, "action": action}
    if kind in (values.SWITCH, values.EITHER):
        options = {
            "action": "store_true" if kind is values.SWITCH else argparse.BooleanOptionalAction
        }
    shown = values.format_size(default).replace(" ", "") if kind is values.SIZE else default
    shown = "on" if default is True else shown
    is_said = default is None or default is False or default == () or setting.help.endswith(")")
    suffix = "" if is_said else f" ({shown})"
    options |= {"default": argparse.SUPPRESS, "dest": f"setting_{setting.name}"}
    section.add_argument(setting.flag, help=setting.help + suffix, **options)


def _counts(text: str) -> list[int]:
    try:
        return [values.whole(0).parse(word) for word in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be numbers such as 1,2,4, not {text!r}") from None


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"must be a whole number from 1, not {text!r}")
    return int(text)


def _probability(text: str) -> float:
    try:
        return float(values.number(0, 1).parse(text))
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be a number from 0 to 1, not {text!r}") from None


def _run(parser: _Parser) -> None:
    parser.add_argument("data", nargs="+", metavar="DATA", help=_DATA)
    parser.add_settings()
    parser.add_output()


def _model_and_data(parser: _Parser, *settings: str) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file written by --save")
    parser.add_argument("data", nargs="+", metavar="DATA", help=_DATA)
    running = ("workers", "read_threads", "batch_size")
    parser.add_settings(READING, *running, *settings, but=("shuffle",))


def _predict(parser: _Parser) -> None:
    add = parser.add_argument
    about = f"where to write: {_TABLES}; or kafka://HOST:PORT/TOPIC (standard output, as CSV)"
    add("-o", "--output", default="-", metavar="FILE", help=about)
    add("--proba", action="store_true", help="add each class's probability")
    about = "predict the positive class from this probability on"
    add("--threshold", type=_probability, metavar="P", help=about)
    about = "add the N columns that moved each prediction most, and their effects"
    add("--explain", type=_positive, default=0, metavar="N", help=about)
    add("--keep", action="append", default=[], metavar="COLUMNS", help="copy these input columns")
    add("--tree", type=int, metavar="N", help="ask one tree instead of the whole model")
    add("--raw", action="store_true", help="do not guard text that looks like a formula")
    _model_and_data(
        parser, "vote", "positive", "interval", "quantiles", "scheduler", "worker_timeout"
    )
    parser.add_output(json=False)


def _evaluate(parser: _Parser) -> None:
    _model_and_data(parser, "vote", "positive", "predictions", "interval", "quantiles", "report")
    parser.add_output()


def _drift(parser: _Parser) -> None:
    _model_and_data(parser, "report")
    parser.add_output()


def _inspect(parser: _Parser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file written by --save")
    add("--tree", type=int, metavar="N", help="show this tree (dot: tree 0)")
    add("--format", choices=["text", "dot", "json"], default="text", help="how to print it (text)")
    add("--json", action="store_true", help="the same as --format json")


def _export(parser: _Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file written by --save")
    about = "the smaller model; as ONNX if it ends in .onnx"
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help=about)
    about = "let an ONNX file name even categories that look personal"
    parser.add_argument("--name-categories", action="store_true", help=about)
    about = "keep even the members that the model's own vote does not need, for --vote and --tree"
    parser.add_argument("--all-members", action="store_true", help=about)
    parser.add_output(json=False)


def _serve(parser: _Parser) -> None:
    usual = registry.DEFAULT_TASK.default_learner
    section = parser.add_argument_group("the service")
    for setting in SERVICE_DECLARATIONS.values():
        _add_setting(section, setting)
    for name, about in (
        ("from_model", "start a new state folder from this model"),
        ("target", "start it from nothing, and predict this column"),
        ("task", "predict a class or a number"),
        ("positive", "the class that AUC and explanations are about"),
        ("learner", f"the learner, when starting from nothing ({usual})"),
    ):
        _add_setting(section, DECLARATIONS[name]._replace(help=about, default=None))
    named = ("interval", "missing", "date_order", "id", *LABEL_RULES)
    parser.add_settings(LEARNER, COLUMNS, *named, but=("target", "task", "learner", "weight"))
    parser.add_output(json=False)


def _generate(parser: _Parser) -> None:
    parser.add_argument("generator", metavar="gen:NAME,...", help="such as gen:led24,noise=0.1")
    about = f"where to write: .arff, {_TABLES} (standard output)"
    parser.add_argument("-o", "--output", default="-", metavar="FILE", help=about)


_ONE_RUN_ONLY = (
    "save",
    "checkpoint_every",
    "resume",
    "from_model",
    "curve",
    "curve_every",
    "predictions",
)


def _add_table_and_plot(parser: _Parser) -> None:
    parser.add_argument("--csv", metavar="FILE", help=f"write the table: {_TABLES}")
    parser.add_argument("--plot", metavar="FILE", help="write a plot: .png, .svg or .pdf")


def _scale(parser: _Parser) -> None:
    add = parser.add_argument
    add("data", nargs="+", metavar="DATA", help=_DATA)
    add("--workers", type=_counts, default=[], metavar="N,N", help="worker counts (1, 2, 4, ...)")
    add("--cpus", type=_counts, default=[], metavar="N,N", help="CPU counts to pin runs to (all)")
    add("--repeats", type=_positive, default=3, metavar="N", help="runs of each kind (3)")
    _add_table_and_plot(parser)
    parser.add_settings(but=("workers", *_ONE_RUN_ONLY))
    parser.add_output()


def _compare(parser: _Parser) -> None:
    parser.add_argument("data", nargs="+", metavar="DATA", help=_DATA)
    usual = (f"{x.name}: {','.join(x.compared or x.learners)}" for x in registry.TASKS.values())
    parser.add_argument(
        "--learners", metavar="NAME,NAME:LEAF", help=f"those to compare ({'; '.join(usual)})"
    )
    about = "seeds to take means over (1)"
    parser.add_argument("--seeds", type=_positive, default=1, metavar="N", help=about)
    _add_table_and_plot(parser)
    parser.add_settings(but=("learner", *_ONE_RUN_ONLY))
    parser.add_output()


def _reproduce(parser: _Parser) -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="table1 to table9, figure1 to figure3 (all)")
    add("--data", metavar="DIR", help="the folder with UCI's files (this one)")
    add("--quick", action="store_true", help="one seed and fewer rows: about a minute")
    add("--seeds", type=_positive, metavar="N", help="seeds to take the median of (5)")
    add("--report", metavar="FILE", help="write the report as an HTML page")
    parser.add_output()


def _warm_up(parser: _Parser) -> None:
    names = ",".join(registry.LEARNERS)
    parser.add_argument(
        "--learner", default=names, metavar="NAME,NAME", help=f"those to compile ({names})"
    )
    parser.add_output(json=False)


COMMANDS = {
    "run": (_run, "train and evaluate (the default command)"),
    "predict": (_predict, "write a saved model's prediction for each row"),
    "serve": (_serve, "answer over HTTP, and keep learning from labels that come later"),
    "evaluate": (_evaluate, "score a saved model on labelled rows"),
    "drift": (_drift, "show how far new rows have moved from a saved model's training rows"),
    "inspect": (_inspect, "show a saved model's settings, attributes and trees"),
    "export": (_export, "write a model that only predicts, and holds no training rows; or ONNX"),
    "generate": (_generate, "write a generator's rows to a file"),
    "scale": (_scale, "time worker counts beside the single-process baseline"),
    "compare": (_compare, "run several learners on one reading of the rows"),
    "reproduce": (_reproduce, "run the paper's experiments, with its figures beside ours"),
    "warm-up": (_warm_up, "compile the learners now, as for an image or a cluster's machines"),
}


def _refuse_misspelt_command(word: str) -> None:
    """A bare word that is no command would be taken for data."""
    if word in COMMANDS or not re.fullmatch(r"[^\W_][\w-]*", word) or os.path.lexists(word):
        return
    close = difflib.get_close_matches(word.lower(), COMMANDS, 1)
    hint = f"Did you mean {close[0]}?" if close else f"The commands are {', '.join(COMMANDS)}"
    raise InputError(f"there is no command, file or folder {word!r}. {hint}")


def parser_of(command: str) -> _Parser:
    build, about = COMMANDS[command]
    parser = _Parser(prog=f"srmtds {command}", description=about)
    build(parser)
    positionals = " ".join(str(a.metavar) for a in parser._actions if not a.option_strings)
    parser.usage = f"{parser.prog} [FLAGS] {positionals}".rstrip()
    return parser


def parse(arguments: list[str]) -> argparse.Namespace:
    """The options of one command. `settings` has those given by flag or in a config file."""
    first = arguments[0] if arguments else "--help"
    if first in ("-h", "--help", "--version"):
        commands = "\n".join(f"  {name:10} {about}" for name, (_, about) in COMMANDS.items())
        parser = _Parser(
            prog="srmtds",
            usage="srmtds [COMMAND] [FLAGS] DATA...",
            description=f"Classification and regression on streams.\n\ncommands:\n{commands}",
            epilog=_EXAMPLES,
        )
        parser.add_argument("--version", action="version", version=f"srmtds {__version__}")
        parser.add_settings()
        parser.add_output()
        if not arguments:
            parser.error("name some data, such as data.csv or gen:waveform40")
        parser.parse_args([first])
    _refuse_misspelt_command(first)
    command, rest = (first, arguments[1:]) if first in COMMANDS else ("run", arguments)
    options = parser_of(command).parse_all(rest)
    flags = {k.removeprefix("setting_"): v for k, v in vars(options).items() if "setting_" in k}
    config, others = vars(options).get("config"), SERVICE_DECLARATIONS if command == "serve" else ()
    options.settings = (read_config(config, others) if config else {}) | flags
    options.command, options.words = command, ["srmtds", *arguments]
    return options
