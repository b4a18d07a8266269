"""The compiled sample-by-sample loops. This is the only package that imports numba.

Every ``run`` predicts each row and then learns it, unless one of its targets is NaN. It takes the
inputs twice: ``seen`` is what the IF parts look at, and ``terms`` is ``(x, 1)`` for the equations.
"""
