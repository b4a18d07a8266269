"""Run folders, written so that no earlier result is ever lost."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from nfs_torch.cli.launchers import launcher_for
from nfs_torch.cli.progress import RunProgress
from nfs_torch.cli.settings import Request
from nfs_torch.data import Table, write_csv
from nfs_torch.evaluation import Results
from nfs_torch.evaluation.batches import UNFINISHED
from nfs_torch.files import copy_whole, replace_together, settle_links
from nfs_torch.forecaster.forecaster import MODEL_FILE, RUN_FILES
from nfs_torch.learning.ranks import is_follower, may_be_follower
from nfs_torch.report.drawing import FORMATS
from nfs_torch.report.page import write_report
from nfs_torch.report.paper import PAPER_FILES, write_tables
from nfs_torch.report.table_words import in_table_words

# These leave with their run, even if the next one lacks them.
_OF_A_RUN = (*RUN_FILES, "ranking.csv", *PAPER_FILES)


class RunFolder:
    """A folder whose files are made aside, and moved in together once all of them are whole.

    Write it inside a ``with`` block, which keeps every other command from writing there. Where
    several processes share a fit, all run the command, and all but the first end before they write.

    Attributes:
        path: The folder.
        work: Where checkpoints and finished fits wait for a run that was killed to resume.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.work = self.path / UNFINISHED
        self._lock, self._link = self.work / "lock", self.work / "current"
        self._progress = RunProgress()
        nearest = next(folder for folder in self.work.absolute().parents if folder.exists())
        if not nearest.is_dir():
            raise ValueError(f"cannot write the run folder {self.path}: {nearest} is a file")

    @classmethod
    def named(cls, out: str | None, data: list[str], kind: str) -> "RunFolder":
        """The folder that ``--out`` names, or else one under ``runs/``."""
        return cls(out or Path("runs") / f"{Path(data[0]).absolute().stem}-{kind}")

    def running(self, request: Request) -> dict[str, Any]:
        """The keywords with which a run of trials resumes from here, reports and is launched."""
        launch = launcher_for(request, self.work)
        return {"folder": self.work, "progress": self._progress, "launch": launch}

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield a folder to fill. The files of an earlier run move to ``earlier/1``, ``2``, ..."""
        self._progress.close()
        if is_follower():
            raise SystemExit(0)
        self._take_lock()
        staged = self.work / "staged"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir(parents=True)
        yield staged
        made = [path.relative_to(staged) for path in staged.rglob("*") if path.is_file()]
        drawn = [
            p.relative_to(self.path) for f in FORMATS for p in self.path.glob(f"figures/*.{f}")
        ]
        names, old = {*_OF_A_RUN, *map(str, made + drawn)}, self.work / "old"
        shutil.rmtree(old, ignore_errors=True)
        for name in names:
            if (self.path / name).exists():
                copy_whole(self.path / name, old / name)
        if old.exists():
            places = (self.path / "earlier" / str(number) for number in count(1))
            place = next(place for place in places if not place.exists())
            place.parent.mkdir(exist_ok=True)
            old = old.rename(place)
        replace_together(names, self.path, old, staged, self._link)
        self._link.unlink(missing_ok=True)
        for path in set(self.work.iterdir()) - {self._lock}:
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()

    def write(
        self, config: str, results: Results, kept: str, tables: list[Table], paper: bool = False
    ) -> None:
        """Write a whole run, whose model file holds the forecaster named ``kept``.

        For a ``paper``, it also gets the tests of significance, the tables and the figures.
        """
        with self.staging() as staged:
            (staged / "config.yaml").write_text(config, encoding="utf-8")
            if results.forecasters[kept].can_be_saved:
                results.forecasters[kept].save(staged / MODEL_FILE)
            worded = partial(in_table_words, is_plain=results.is_plain)
            write_csv(map(worded, results.predictions_in_pieces()), staged / "predictions.csv")
            metrics = worded(results.metrics.drop(columns=["trial", "setting"]))
            write_csv(metrics, staged / "metrics.csv")
            write_csv(results.losses.drop(columns=["trial", "setting"]), staged / "losses.csv")
            figures = staged / "figures" if paper else None
            write_report(staged / "report.html", results, kept, tables, figures)
            if paper:
                write_tables(results, staged)

    def __enter__(self) -> "RunFolder":
        self._existed = self.path.exists()
        self.work.mkdir(parents=True, exist_ok=True)  # a folder that cannot be written fails now
        self._held: Any = None
        if not may_be_follower():  # which is known only once the fits are over
            self._take_lock()
        return self

    def _take_lock(self) -> None:
        if self._held:
            return
        try:
            self._held = FileLock(self._lock).acquire(timeout=0).lock
        except Timeout:
            raise ValueError(
                f"another command is writing to {self.path}; wait for it, or name another --out"
            ) from None
        settle_links(self.path, self._link)  # those of a command that was killed

    def __exit__(self, *error: object) -> None:
        self._progress.close()
        if not self._held:
            return
        try:
            settle_links(self.path, self._link)
            with suppress(OSError):  # Windows deletes no open file, and filelock does so there
                self._lock.unlink()
        finally:
            self._held.release()
        with suppress(OSError):  # only empty folders go
            self.work.rmdir()
            if not self._existed:
                self.path.rmdir()
