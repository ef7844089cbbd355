"""How well clusters fit the data, and how many to keep."""

from .choice import KChoice as KChoice
from .choice import choose_k as choose_k
from .silhouettes import silhouette as silhouette
