"""``python -m nfs_torch`` is the ``nfs`` command."""

from nfs_torch.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
