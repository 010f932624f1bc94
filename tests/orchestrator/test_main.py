"""What the `dabench` command does around any subcommand: options and signals."""

import os
import pty
import signal
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from dabench import __version__
from dabench.orchestrator.cli.main import app

# The real entry point, with a command that waits and then has to print while it cleans up.
WAITING = """
import pathlib, signal, sys
from dabench.orchestrator.cli.main import app, main

@app.command()
def wait(cleaned: pathlib.Path):
    try:
        print("waiting", flush=True)
        sys.stdin.readline()
    except KeyboardInterrupt:
        signal.raise_signal(signal.SIGHUP)
        print("interrupted", file=sys.stderr, flush=True)
        cleaned.touch()
        raise

main()
"""


def test_the_version_is_printed():
    done = CliRunner().invoke(app, ["--version"])
    assert (done.exit_code, done.stdout) == (0, f"dabench {__version__}\n")


def test_bash_completes_commands_and_flags():
    def complete(*words):
        typed = {"COMP_WORDS": " ".join(words), "COMP_CWORD": str(len(words) - 1)}
        asked = typed | {"_DABENCH_COMPLETE": "complete_bash"}
        return CliRunner().invoke(app, prog_name="dabench", env=asked).stdout.split()

    assert complete("dabench", "lead") == ["leaderboard"]
    assert complete("dabench", "grid", "run", "--see") == ["--seeds"]
    assert complete("dabench", "--inst") == ["--install-completion"]


@pytest.mark.parametrize(("before", "exits"), [((), 130), (("nohup",), 0)])
def test_a_closed_terminal_interrupts_a_command_unless_under_nohup(before, exits, tmp_path):
    window, terminal = pty.openpty()
    with subprocess.Popen(
        [*before, sys.executable, "-c", WAITING, "wait", tmp_path / "cleaned"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as command:
        assert command.stdout.readline() == b"waiting\n"
        os.close(window)
        os.close(terminal)
        command.send_signal(signal.SIGHUP)
        command.communicate(b"\n", timeout=60)
    assert command.returncode == exits
    assert (tmp_path / "cleaned").exists() == (exits == 130)


@pytest.mark.parametrize(
    ("encoding", "shown"),
    [("utf-8", "8×8 0–255 é 猫"), ("latin-1", r"8×8 0-255 é \u732b"), ("ascii", r"8x8 0-255 \xe9")],
)
def test_signs_that_the_output_lacks_get_stand_ins(encoding, shown):
    script = (
        "from dabench.orchestrator.cli import main, output\n"
        "main.app.command('show')(lambda: output.print_table(['a'], [['8×8 0–255 é 猫']]))\n"
        "main.main()"
    )
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    printed = subprocess.check_output([sys.executable, "-c", script, "show"], env=environment)
    assert shown in printed.decode(encoding)
