"""External programs that follow or violate the wire protocol."""

import json
import shlex
import signal
import subprocess
import sys
import time
from contextlib import closing, nullcontext
from functools import partial

import jsonschema
import pytest
from prerequisites import ROOT

from tfidf_spec import Request, replay
from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.protocol import decode_option_value, encode_options
from tfidf_spec.targets.program import ProgramTarget
from tfidf_spec.targets.resolution import split_command

slow = pytest.mark.slow


def build_command(*arguments):
    """Return the shell command that runs tests/program.py with `arguments`."""
    return shlex.join([sys.executable, str(ROOT / "tests/program.py"), *arguments])


def is_process_running(pid):
    """Return whether the process `pid` exists and is not a zombie."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def test_df_bounds_are_tagged_as_count_or_proportion():
    encoded = encode_options({"min_df": 1, "max_df": 1.0})
    assert encoded == {"min_df": {"count": 1}, "max_df": {"proportion": 1.0}}
    assert repr(decode_option_value("max_df", {"proportion": 1})) == "1.0"


def test_messages_match_published_schema(tmp_path):
    log = tmp_path / "log"
    logging_command = f"tee -a {log}.in | {build_command()} | tee -a {log}.out"
    replay(["sh", "-c", logging_command], ["aa bb", "bb"], ngram_range=(1, 2))
    schema = json.loads((ROOT / "docs/protocol.schema.json").read_text())
    lines = log.with_suffix(".in").read_text().splitlines()
    lines += log.with_suffix(".out").read_text().splitlines()
    message_types = ["Hello", *["WireRequest"] * 3, "Welcome", *["WireReply"] * 3]
    for line, message_type in zip(lines, message_types, strict=True):
        jsonschema.validate(
            json.loads(line), {"$ref": f"#/$defs/{message_type}", "$defs": schema["$defs"]}
        )
    assert set(json.loads(lines[1])) == {"id", "options", "fit", "transform"}


@slow
@pytest.mark.parametrize("arguments", [["logs-verbosely"], ["requires-lockstep"]])
def test_correct_program_conforms(cli, arguments):
    result = cli("check", "--cmd", build_command(*arguments))
    assert (result.exit_code, result.report["verdict"]) == (0, "conforms")
    assert "tf.sublinear" in result.report["unchecked"]


@slow
@pytest.mark.parametrize(
    ("defect", "message"),
    [
        ("exits", "exited with status 3"),
        ("hangs", "sent no reply in 3"),
        ("never-flushes", "Flush after each line"),
        ("echoes", "echoed its input"),
        ("prints", r"not JSON (logs go to stderr): \x1b[31mloading"),
        ("floods-stdout", "a line of over 1 MB"),
        ("floods-stderr", "sent no reply"),
        ("wrong-id", "answered request 15 with id 0"),
        ("wrong-shape", "got `str` - at `$.rows[0]`"),
        ("empty-reply", "exactly one of"),
        ("no-terms", "without `terms`"),
    ],
)
def test_protocol_violation_is_reported_as_error(cli, tmp_path, defect, message):
    result = cli("check", "--cmd", build_command(defect), "--timeout=3", "--max-reply-mb=1")
    assert (result.exit_code, result.report["verdict"]) == (2, "error")
    assert message in result.stdout
    assert ("xxx" if defect == "floods-stderr" else "startup log line") in result.stdout
    assert len(result.stdout) < 2000
    assert result.report["cases"] > 4
    if defect == "hangs":
        assert not any(map(is_process_running, (tmp_path / "pids").read_text().split()))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("no-such-program", "cannot start 'no-such-program'"),
        ("cat", "echoed its input"),
        ("""echo '{"protocol": 2}'""", "uses protocol version 2"),
        ("""echo '{"protocol": 1, "declaration": {"options": {"nrom": "any"}}}'""", "'nrom'"),
        ("""echo '{"protocol": 1, "declaration": {"options": {"min_df": [1]}}}'""", '{"count": N}'),
        ("echo 'unclosed", "cannot split the command"),
    ],
)
def test_invalid_handshake_is_reported_as_error(cli, command, message):
    result = cli("identify", "--cmd", command)
    assert result.exit_code == 2
    assert message in result.stderr


@slow
@pytest.mark.parametrize(
    ("defect", "verdict", "has_findings"),
    [
        ("reports-errors", "deviates", True),
        ("sends-null", "deviates", True),
        ("wrong-then-exits", "error", True),
        ("declines", "error", False),
    ],
)
def test_replies_determine_verdict(cli, defect, verdict, has_findings):
    result = cli("check", "--cmd", build_command(defect))
    assert (result.report["verdict"], bool(result.rules)) == (verdict, has_findings)


@slow
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("use_plugin", [False, True])
def test_signal_terminates_all_child_processes(tmp_path, signal_number, use_plugin):
    command = [sys.executable, "-m", "tfidf_spec", "check", "--cmd", build_command("hangs")]
    if use_plugin:
        command[2:5] = ["pytest", "--pyargs", "tfidf_spec.spec_tests", "--tfidf-cmd"]
    pids = tmp_path / "pids"
    # Background jobs start with SIGINT or SIGHUP ignored, and their children inherit that.
    restore_default_handler = partial(signal.signal, signal_number, signal.SIG_DFL)
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=restore_default_handler,
    ) as process:
        while not (pids.exists() and pids.read_text()) and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal_number)
        assert "no verdict" in process.communicate()[0]
    assert process.returncode == 2
    assert not any(map(is_process_running, pids.read_text().split()))


@pytest.mark.parametrize(
    ("encoding", "message"),
    [
        ("ascii:replace", "does not write its stdout as UTF-8"),
        ("latin-1", "does not read its stdin"),
    ],
)
def test_non_utf8_stream_encoding_is_reported_before_any_finding(cli, encoding, message):
    arguments = ["unescaped"] if "ascii" in encoding else []
    result = cli("check", "--cmd", f"env PYTHONIOENCODING={encoding} {build_command(*arguments)}")
    assert (result.exit_code, result.rules) == (2, [])
    assert message in result.stderr


@pytest.mark.parametrize(
    ("row", "message"),
    [('{"aa": 1, "aa": 1}', "holds 'aa' twice"), ('{"aa": NaN}', "got nan"), ('{"aa": 1}', None)],
)
def test_duplicate_key_and_nan_literal_are_findings(row, message):
    script = (
        "import json; input()\n"
        """print('{"protocol": 1, "declaration": {"idf": false}}', flush=True)\n"""
        "for request in map(json.loads, open(0)):\n"
        f"""  print('{{"id": %d, "terms": ["aa"], "rows": [{row}]}}' % request["id"], flush=True)"""
    )
    with pytest.raises(AssertionError, match=message) if message else nullcontext():
        replay([sys.executable, "-c", script], ["aa"])


def test_split_command_keeps_windows_backslashes():
    command = r'"C:\Program Files\java.exe" -cp out\classes Main'
    expected = [r"C:\Program Files\java.exe", "-cp", r"out\classes", "Main"]
    assert split_command(command, windows=True) == expected


def start_program(request_handler):
    """Return a context manager for a Program that runs the statement `request_handler` per request.

    The statement sees the request's bytes as `line`, and may call `reply(**fields)`.
    """
    script = f"""
import json, os, sys, time
def reply(**fields):
    print(json.dumps({{"id": json.loads(line)["id"], **fields}}), flush=True)
sys.stdin.buffer.readline()
print(json.dumps({{"protocol": 1, "declaration": {{"name": "\\x1b[1m"}}}}), flush=True)
for line in sys.stdin.buffer:
    {request_handler}
"""
    return closing(ProgramTarget([sys.executable, "-c", script], None, 1))


def execute_request(program, document="aa"):
    program.send_request(Request(options={}, fit=[document], transform=[document]))
    return program.receive_result()


@pytest.mark.parametrize("field", ["rejected", "unsupported", "error"])
def test_control_characters_from_program_are_escaped(field):
    with start_program(rf"reply({field}='\x1b[2Jcaf\xe9\x07\r\n')") as program:
        assert execute_request(program).message.endswith(r"\x1b[2Jcafé\x07\r\n")
        assert program.get_info().declaration.name == r"\x1b[1m"


@pytest.mark.parametrize("character", ["\u0085", "\u2028", "\u2029"], ids=ascii)
def test_unicode_line_breaks_in_request_are_escaped(character):
    document = f"é\\{character}b"
    with start_program("reply(unsupported=line.hex())") as program:
        line = bytes.fromhex(execute_request(program, document).message).decode()
    assert len(line.splitlines()) == 1
    assert "é" in line
    assert json.loads(line)["transform"] == [document]


def test_closed_stdout_is_reported_as_error():
    with (
        start_program("os.close(1); time.sleep(60)") as program,
        pytest.raises(SpecError, match="the program closed its stdout"),
    ):
        execute_request(program)


@pytest.mark.skipif(sys.platform == "win32", reason="needs os.fork")
def test_child_of_exited_launcher_may_reply():
    with start_program("os.fork() and os._exit(0); time.sleep(1.2); reply(error='x')") as program:
        assert execute_request(program).kind == "crash"
