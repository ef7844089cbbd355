"""Hierarchical clustering of rows and of variables."""

from .linkage import linkage
from .quality import KChoice, choose_k, silhouette
from .tree import Tree
from .variables import cluster_variables

__all__ = ["KChoice", "Tree", "choose_k", "cluster_variables", "linkage", "silhouette"]
