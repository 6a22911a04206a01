"""Run `python -m tfidf_spec` in forks of a process that has already imported its dependencies.

A cold start costs up to 3 s, for the command and its worker process together, and the tests run
hundreds of commands. Each fork is still a separate process, with its own working directory,
environment, standard streams and exit status. Linux only.

`ForkServer` is the client, and this file is also the server's script.
"""

import atexit
import gc
import json
import os
import pkgutil
import runpy
import signal
import subprocess
import sys
import traceback
from functools import partial
from importlib import import_module, invalidate_caches
from pathlib import Path
from tempfile import TemporaryDirectory

PRELOADED_LIBRARIES = [
    "hypothesis.strategies",
    "pytest",
    "scipy.sparse",
    "sklearn.feature_extraction.text",
    "sklearn.linear_model",
    "sklearn.pipeline",
]
WORKER_COMMAND_PREFIX = [sys.executable, "-B", "-P", "-c"]
INITIAL_SYS_PATH = list(sys.path)


class ForkServer:
    """A server process, which runs one command at a time."""

    def __init__(self, cache_directory):
        """Start the server. Its commands share expected results through `cache_directory`."""
        self.process = subprocess.Popen(
            [sys.executable, "-P", __file__, cache_directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": str(Path(__file__).parent)},
            text=True,
        )

    def run_command(self, arguments, cwd, env):
        """Run `python -m tfidf_spec *arguments`, and return a CompletedProcess with its output."""
        with TemporaryDirectory() as output_directory:
            stdout_path = Path(output_directory, "stdout")
            stderr_path = Path(output_directory, "stderr")
            request = {
                "arguments": arguments,
                "cwd": str(cwd),
                "env": env,
                "stdout_path": str(stdout_path),
                "stderr_path": str(stderr_path),
            }
            print(json.dumps(request), file=self.process.stdin, flush=True)
            exit_code = int(self.process.stdout.readline())
            return subprocess.CompletedProcess(
                arguments, exit_code, stdout_path.read_text("utf-8"), stderr_path.read_text("utf-8")
            )

    def close(self):
        self.process.communicate()


class ForkingPopen(subprocess.Popen):
    """A Popen that runs a worker's `python -c CODE` in the fork, without executing a new Python."""

    def __init__(self, args, *positional, **keywords):
        if isinstance(args, list) and args[:-1] == WORKER_COMMAND_PREFIX:
            keywords["preexec_fn"] = partial(run_worker, args[-1])
        super().__init__(args, *positional, **keywords)


def run_worker(source):
    """Reset the state that exec() would have reset, run the Python `source`, and exit."""
    # This includes the pipe on which Popen waits for exec().
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    atexit._clear()
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.SIG_DFL)
    gc.enable()  # Popen disables it around preexec_fn
    sys.path[:] = INITIAL_SYS_PATH
    sys.dont_write_bytecode = True
    run_and_exit(partial(exec, source, {"__name__": "__main__"}))


def run_main_module(arguments, cwd, env, stdout_path, stderr_path):
    """Make this process equivalent to `python -m tfidf_spec *arguments`, and exit."""
    for descriptor, path in enumerate([os.devnull, stdout_path, stderr_path]):
        opened = os.open(path, os.O_RDWR | os.O_CREAT)
        os.dup2(opened, descriptor)
        os.close(opened)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path.insert(0, cwd)
    sys.argv[1:] = arguments
    run_and_exit(partial(runpy.run_module, "tfidf_spec", run_name="__main__", alter_sys=True))


def run_and_exit(main):
    """Call `main` with new standard stream objects, and exit with the status that Python would."""
    exit_code = 1
    try:
        invalidate_caches()
        sys.stdin = sys.__stdin__ = os.fdopen(0, closefd=False)
        sys.stdout = sys.__stdout__ = os.fdopen(1, "w", closefd=False)
        sys.stderr = sys.__stderr__ = os.fdopen(2, "w", 1, errors="backslashreplace", closefd=False)
        try:
            main()
            exit_code = 0
        except SystemExit as system_exit:
            exit_code = int(system_exit.code or 0)
        atexit._run_exitfuncs()
        sys.stdout.flush()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(exit_code)


def preload_modules():
    for name in PRELOADED_LIBRARIES:
        import_module(name)
    commands = import_module("tfidf_spec.commands")
    for module in pkgutil.walk_packages(commands.__path__, f"{commands.__name__}."):
        import_module(module.name)


def serve_requests(cache_directory):
    """Fork for each line of JSON on stdin, and write the fork's exit status to stdout."""
    from expected_cache import install_expected_cache

    preload_modules()
    install_expected_cache(cache_directory)
    subprocess.Popen = ForkingPopen
    gc.freeze()  # a collection in a fork would copy every preloaded page
    for line in sys.stdin:
        pid = os.fork()
        if pid == 0:
            run_main_module(**json.loads(line))
        _, wait_status = os.waitpid(pid, 0)
        print(os.waitstatus_to_exitcode(wait_status), flush=True)


if __name__ == "__main__":
    serve_requests(Path(sys.argv[1]))
