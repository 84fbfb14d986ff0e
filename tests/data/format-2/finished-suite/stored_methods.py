"""The user's own module that the stored suite names. Its digest is in the stored files."""

import dicegym


def always_heuristic(task, seed, steps, report):
    """Report a scripted agent, without training."""
    report("heuristic", 0)
    report("heuristic", steps)


class Same(dicegym.train.IPPO):
    pass
