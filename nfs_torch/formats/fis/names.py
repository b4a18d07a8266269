"""MATLAB's names for shapes and operators."""

# Each shape's name there, and where each of MATLAB's parameters stands among ours.
SHAPES = {
    "triangular": ("trimf", (0, 1, 2)),
    "trapezoidal": ("trapmf", (0, 1, 2, 3)),
    "gaussian": ("gaussmf", (1, 0)),
    "gaussian2": ("gauss2mf", (2, 0, 3, 1)),
    "bell": ("gbellmf", (1, 2, 0)),
    "sigmoid": ("sigmf", (1, 0)),
    "sigmoid_difference": ("dsigmf", (2, 0, 3, 1)),
    "sigmoid_product": ("psigmf", (2, 0, 3, 1)),
    "s": ("smf", (0, 1)),
    "z": ("zmf", (0, 1)),
    "pi": ("pimf", (0, 1, 2, 3)),
}

# For each key of [System], the field of a rule base and its values. The first is the default.
METHODS = {
    "AndMethod": ("tnorm", {"min": "min", "prod": "product"}),
    "OrMethod": ("tconorm", {"max": "max", "probor": "probor"}),
    "ImpMethod": ("implication", {"min": "min", "prod": "product"}),
    "AggMethod": ("aggregation", {"max": "max", "sum": "sum", "probor": "probor"}),
    "DefuzzMethod": (
        "defuzzifier",
        {name: name for name in ("centroid", "bisector", "mom", "som", "lom", "wtaver", "wtsum")},
    ),
}

OCTAVE_SYNONYMS = {"algebraic_product": "prod", "algebraic_sum": "probor"}
