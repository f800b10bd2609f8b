"""What a command prints."""

from click.testing import CliRunner

from outsift.cli import commands


def output(*arguments, code=0):
    result = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stdout


def squeezed(*arguments, code=0):
    return " ".join(output(*arguments, code=code).split())
