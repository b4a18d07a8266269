"""Rerun a published study: ``python -m scripts.studies NAME [--data FILE]``."""

import argparse
import inspect

from scripts.studies import benchmarks, rivers

STUDIES = {
    study.__name__: study
    for study in (
        rivers.flow_coefficient,
        rivers.water_quality,
        rivers.rainfall_runoff,
        rivers.monthly_flow,
        rivers.pop_fnn,
        benchmarks.housing,
        benchmarks.servo,
        benchmarks.mackey_glass,
        benchmarks.gas_furnace,
    )
}


def main(words: list[str] | None = None) -> None:
    """Print what a study does, the paper's flaws, and our test scores beside the paper's."""
    parser = argparse.ArgumentParser(prog="python -m scripts.studies", description=__doc__)
    names = parser.add_subparsers(dest="name", required=True)
    for name, study in STUDIES.items():
        own = names.add_parser(name, help=study.__doc__.splitlines()[0])
        if "data" in inspect.signature(study).parameters:
            own.add_argument("--data", metavar="FILE", required=True)
    arguments = vars(parser.parse_args(words))
    study = STUDIES[arguments.pop("name")]
    try:
        table = study(**arguments)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(inspect.getdoc(study), table.round(3).to_string(na_rep="-"), sep="\n\n")


if __name__ == "__main__":
    main()
