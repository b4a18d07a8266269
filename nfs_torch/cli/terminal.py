"""What the commands print."""

from collections.abc import Iterable
from pathlib import Path

from nfs_torch.evaluation import Results
from nfs_torch.learning.ranks import may_be_follower
from nfs_torch.report.tables import breakdowns_text, leaderboard_text


def say(line: str) -> None:
    """Report progress. The standard error stream is kept for errors."""
    if not may_be_follower():
        print(line, flush=True)


def show_notes(notes: Iterable[str]) -> None:
    """Print what the user should know about the data."""
    for note in notes:
        print(f"Note: {note}")


def show_best(results: Results, name: str, folder: Path) -> None:
    """Print which model validated best, and whether the run folder holds it."""
    done = "Saved" if results.forecasters[name].can_be_saved else "Kept no model file for"
    print(f"{done} {name}, the best in validation. Report: {folder / 'report.html'}")


def show_results(results: Results) -> None:
    """Print the notes, the leaderboard and the failures."""
    show_notes(results.notes)
    print(f"\nScores on the {results.split} period:\n")
    print(leaderboard_text(results).to_string(index=False), end="\n\n")
    for title, table in breakdowns_text(results).items():
        print(f"{title}:\n\n{table.to_string(index=False)}\n")
    for name, reason in results.failures.items():
        print(f"{name} failed: {reason}")
