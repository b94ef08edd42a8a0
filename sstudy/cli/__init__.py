"""The `sstudy` command. Other packages add commands through the entry point `sstudy.commands`."""

import re
import signal
import warnings
from importlib.metadata import entry_points
from typing import Any

import click

import sstudy
from sstudy.cli import history, inspecting, running


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *sorted(entry_points(group="sstudy.commands").names)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        added = entry_points(group="sstudy.commands", name=cmd_name)
        return next((entry.load() for entry in added), None)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except sstudy.SstudyError as error:
            raise click.ClickException(_without_passwords(str(error))) from None
        except click.UsageError as error:
            raise click.UsageError(_without_passwords(error.format_message()), error.ctx) from None
        except KeyboardInterrupt:
            raise SystemExit(128 + signal.SIGINT) from None


def _without_passwords(message: str) -> str:
    """A URL given in the wrong place is quoted as any other mistaken argument would be."""
    return re.sub(r"(://[^\s:/]*:)(?!PASSWORD@)\S*(?=@)|(password=)\S*", r"\1\2***", message)


@click.group(cls=_Commands, commands=[*running.COMMANDS, *inspecting.COMMANDS, *history.COMMANDS])
@click.version_option(sstudy.__version__, prog_name="sstudy")
def main() -> None:
    """Run, resume and analyse simulation studies."""
    show_others = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *rest: Any, **named: Any) -> None:
        if issubclass(category, sstudy.SstudyWarning):
            click.echo(f"Warning: {message}", err=True)
        else:
            show_others(message, category, *rest, **named)

    warnings.showwarning = show
