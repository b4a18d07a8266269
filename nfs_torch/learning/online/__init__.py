"""Rule bases that learn one sample at a time. Numba loads when one first learns."""

from nfs_torch.learning.online.band_similarity import BandSimilarity
from nfs_torch.learning.online.denfis import DENFIS, ecm
from nfs_torch.learning.online.gsetsk import GSETSK
from nfs_torch.learning.online.layers import NearestRules, OnlineMamdani, OnlineTSK
from nfs_torch.learning.online.memory import Memory
from nfs_torch.learning.online.rls import RLS, Corrections
from nfs_torch.learning.online.safin import SaFIN

__all__ = [
    "DENFIS", "GSETSK", "RLS", "BandSimilarity", "Corrections", "Memory", "NearestRules",
    "OnlineMamdani", "OnlineTSK", "SaFIN", "ecm",
]  # fmt: skip
