"""Runs code in a forked child. Use it only in a process of its own, as by `run_python`."""

import multiprocessing


def in_fork(function, seconds=60):
    """Returns what a function returns in a child, or its error as text. Raises if it hangs."""

    def report():
        try:
            sender.send(function())
        except Exception as error:
            sender.send(f"{type(error).__name__}: {error}")

    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=report)
    child.start()
    sender.close()
    try:
        if not receiver.poll(seconds):
            raise TimeoutError(f"the child hangs in {function}")
        return receiver.recv()
    finally:
        child.kill()
        child.join()
