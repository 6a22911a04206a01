"""A wire protocol program around the correct port. Usage: python program.py [BEHAVIOR].

BEHAVIOR is a key of HANDLERS. Except for "declines", it starts at FIRST_AFFECTED_REQUEST_ID.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from port import Port

FIRST_AFFECTED_REQUEST_ID = 15
HANG_SECONDS = 600
DECLARATION = {"idf": False, "options": {"norm": ["l2", None], "ngram_range": [[1, 1], [1, 2]]}}


def reply_correctly(request):
    options = dict(request["options"])
    if "ngram_range" in options:
        options["ngram_range"] = tuple(options["ngram_range"])
    try:
        model = Port(**options).fit(request["fit"])
    except ValueError as error:
        return {"id": request["id"], "rejected": str(error)}
    rows = [
        {model.terms[column]: weight for column, weight in model.compute_row(document).items()}
        for document in request["transform"]
    ]
    return {"id": request["id"], "terms": model.terms, "rows": rows}


def reply_with_row(request, row):
    """Return the correct reply with every row replaced by `row`."""
    reply = reply_correctly(request)
    if "rows" in reply:
        reply["rows"] = [row] * len(reply["rows"])
    return reply


def reply_unless_pipelined(request):
    """Return the correct reply, or an error if the next request is already in stdin."""
    reply = reply_correctly(request)
    os.set_blocking(0, False)
    buffered_input = sys.stdin.buffer.peek(1)
    os.set_blocking(0, True)
    if buffered_input:
        return {"id": request["id"], "error": "the next request arrived before this reply"}
    return reply


def reply_after_logging(request):
    sys.stderr.write("log\n" * 5000)
    return reply_correctly(request)


def reply_with_empty_rows_then_exit(request):
    if request["id"] >= 200:
        sys.exit(3)
    return reply_with_row(request, {})


def write_forever(stream):
    while True:
        stream.write("x" * 100_000)


def hang_with_child_process(request):
    """Start a child process, write both process ids to the file "pids", and hang."""
    child = subprocess.Popen([sys.executable, "-c", f"import time; time.sleep({HANG_SECONDS})"])
    Path("pids").write_text(f"{os.getpid()} {child.pid}")
    time.sleep(HANG_SECONDS)


def hang_after_partial_line(request):
    os.write(1, b'{"id"')
    time.sleep(HANG_SECONDS)


def echo_request(request):
    print(json.dumps(request, ensure_ascii=False, separators=(",", ":")), flush=True)


HANDLERS = {
    "requires-lockstep": reply_unless_pipelined,
    "exits": lambda request: sys.exit(3),
    "hangs": hang_with_child_process,
    "never-flushes": hang_after_partial_line,
    "echoes": echo_request,
    "prints": lambda request: print("\x1b[31mloading", flush=True),
    "floods-stdout": lambda request: write_forever(sys.stdout),
    "floods-stderr": lambda request: write_forever(sys.stderr),
    "wrong-id": lambda request: reply_correctly(request) | {"id": 0},
    "wrong-shape": lambda request: reply_correctly(request) | {"rows": ["aa"]},
    "empty-reply": lambda request: {"id": request["id"]},
    "no-terms": lambda request: {"id": request["id"], "rows": []},
    "reports-errors": lambda request: {"id": request["id"], "error": "boom"},
    "sends-null": lambda request: reply_with_row(request, {"aa": None}),
    "logs-verbosely": reply_after_logging,
    "wrong-then-exits": reply_with_empty_rows_then_exit,
    "unescaped": reply_correctly,
    "declines": lambda request: {"id": request["id"], "unsupported": "no"},
}


def main(behavior=None):
    input()
    print(json.dumps({"protocol": 1, "declaration": DECLARATION}), flush=True)
    print("startup log line", file=sys.stderr, flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        handler = reply_correctly
        if behavior and (request["id"] >= FIRST_AFFECTED_REQUEST_ID or behavior == "declines"):
            handler = HANDLERS[behavior]
        print(json.dumps(handler(request), ensure_ascii=behavior != "unescaped"), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
