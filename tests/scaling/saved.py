"""A result of each kind in this topic, with its optional parts, by the name of its saved file."""

import xmsa


def examples(x, y):
    return {
        "Scaler": xmsa.scaler(x),
        "Scaler-minmax": xmsa.scaler(x, "minmax", feature_range=(-1, 2)),
    }
