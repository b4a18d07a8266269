"""MATLAB's names for operators."""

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
