"""The IF parts of rules: how fuzzy sets combine into firing strengths."""
