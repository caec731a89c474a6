"""The `napari-her2` command."""

import atexit
import gc
import sys

from napari_her2.errors import Her2Error


def main(arguments: list[str] | None = None) -> None:
    """Run a command, or else open the viewer. A user's mistake ends it with one sentence and the status 1."""
    # Going through all that torch and napari import, again and again and once more at the end, takes about a second.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)

    from napari_her2.cli.commands import app
    from napari_her2.cli.output import print_json

    arguments = sys.argv[1:] if arguments is None else arguments
    names = {command.name or command.callback.__name__ for command in app.registered_commands if command.callback}
    if not arguments or arguments[0] not in {*names, "--help", "-h", "--version"}:
        # The viewer takes no options; they can only belong to a misspelt command, which it will name.
        arguments = ["view", "--", *arguments]
    try:
        app(_with_each_data_path_named(arguments), prog_name="napari-her2")
    except Her2Error as error:
        print(error, file=sys.stderr)
        if "--json" in arguments:
            print_json({"error": str(error)})
        sys.exit(1)


def _with_each_data_path_named(arguments: list[str]) -> list[str]:
    """`--data a b` as `--data a --data b`: an option cannot take several values."""
    spelt: list[str] = []
    for argument in arguments:
        follows = spelt[-2:-1] == ["--data"] and not argument.startswith("-")
        spelt += ["--data", argument] if follows else [argument]
    return spelt
