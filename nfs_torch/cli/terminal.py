"""What the commands print."""

from collections.abc import Iterable

from nfs_torch.evaluation import Results
from nfs_torch.report.tables import breakdowns_text, leaderboard_text


def say(line: str) -> None:
    """Report progress. The standard error stream is kept for errors."""
    print(line, flush=True)


def show_notes(notes: Iterable[str]) -> None:
    """Print what the user should know about the data."""
    for note in notes:
        print(f"Note: {note}")


def show_results(results: Results) -> None:
    """Print the notes, the leaderboard and the failures."""
    show_notes(results.notes)
    print(f"\nScores on the {results.split} period:\n")
    print(leaderboard_text(results).to_string(index=False), end="\n\n")
    for title, table in breakdowns_text(results).items():
        print(f"{title}:\n\n{table.to_string(index=False)}\n")
    for name, reason in results.failures.items():
        print(f"{name} failed: {reason}")
