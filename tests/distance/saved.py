"""A result of each kind in this topic, with its optional parts, by the name of its saved file."""

import xmsa


def examples(x, y):
    return {
        "Neighbors": xmsa.neighbors(x, k=3),
        "Neighbors-radius": xmsa.neighbors(x[:4, ...] if hasattr(x, "device") else x[:4], x, radius=2.5),
        "NeighborIndex": xmsa.NeighborIndex(x, "cosine"),
        "NeighborIndex-weighted": xmsa.NeighborIndex(x, "minkowski", p=3, w=[1, 2, 3, 4, 5]),
    }
