"""The command line: `csagan [COMMAND] [--flags]`, or `python -m csagan_tf.main`."""

import io
import os
import shutil
import sys
import textwrap
import warnings
from collections.abc import Sequence
from types import ModuleType

import csagan_tf
from csagan_tf.commands import COMMANDS, flags
from csagan_tf.commands.import_module import ImportOptions, import_modules
from csagan_tf.errors import TrainingError, UserError, format_close_matches, on_command_line
from csagan_tf.settings import format_flag, get_fields

HELP_FLAGS = {"-h", "--help", "--helpshort", "--helpfull"}


def format_overview() -> str:
    rows = [
        f"  {name:<13}{(module.__doc__ or '').splitlines()[0]}" for name, module in COMMANDS.items()
    ]
    return "\n".join([
        "Usage: csagan [COMMAND] [--flags]", "", *rows, "",
        "The command defaults to train. `csagan COMMAND --help` lists a command's flags.",
        "`csagan --version` prints the version.",
        "Example: csagan train --dataset=mnist_small --run_dir=runs/digits",
    ])  # fmt: skip


def format_usage(name: str, command: ModuleType) -> str:
    lines = [f"Usage: csagan {name} [--flags]", "", (command.__doc__ or "").strip()]
    width = min(shutil.get_terminal_size().columns, 100)
    for group in (*command.FLAGS, ImportOptions):
        lines += ["", (group.__doc__ or "").splitlines()[0]]
        for field in get_fields(group).values():
            value = "|".join(field.metadata["choices"]) or field.default
            example = "..." if value in (None, "", ()) else value
            lines.append(f"  {format_flag(field.name, example)}")
            lines.append(textwrap.indent(textwrap.fill(field.metadata["help"], width - 6), " " * 6))
    return "\n".join(
        [*lines, "", "--flagfile=FILE reads flags from a file. Typed flags beat the file's."]
    )


def dispatch_command(arguments: Sequence[str]) -> None:
    has_name = bool(arguments) and not arguments[0].startswith("-")
    name, arguments = (arguments[0], arguments[1:]) if has_name else ("train", arguments)
    if "--version" in arguments:
        print(f"csagan {csagan_tf.__version__}")
    elif name == "help" or (not has_name and HELP_FLAGS & set(arguments)):
        print(format_overview())
    elif name not in COMMANDS:
        nearest = format_close_matches(name, COMMANDS)
        raise UserError(f"There is no command {name!r}. The nearest are: {nearest}.")
    elif HELP_FLAGS & set(arguments):
        print(format_usage(name, COMMANDS[name]))
    else:
        all_names = get_fields(*(group for other in COMMANDS.values() for group in other.FLAGS))
        parsed = flags.parse_flags(arguments, (*COMMANDS[name].FLAGS, ImportOptions), all_names)
        import_modules(parsed.pop("import_module", ()))
        COMMANDS[name].run_command(parsed)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 2 for bad input, and 1 if the work itself failed."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Labels may not fit the locale.
    token = on_command_line.set(True)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: print(f"Note: {text}", file=sys.stderr)
            dispatch_command(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # A reader such as `head` has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        return 141
    except KeyboardInterrupt:
        return 130
    except (UserError, TrainingError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UserError) else 1
    except MemoryError:
        print("Error: This machine ran out of memory.", file=sys.stderr)
        return 1
    except OSError as error:
        suffix = f": {error.filename}" if error.filename else ""
        print(f"Error: {error.strerror or error}{suffix}", file=sys.stderr)
        return 2
    finally:
        on_command_line.reset(token)
    return 0


if __name__ == "__main__":
    sys.exit(main())
