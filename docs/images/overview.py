"""Draws the README's picture from the demo table: python docs/images/overview.py"""

import io
from importlib import resources
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

import xmsa

table = pd.read_csv(resources.files("xmsa") / "cli" / "state_crime.csv", index_col="state")
x = table[["violent", "murder", "hs_grad", "poverty", "single", "urban"]]
tree = xmsa.linkage(xmsa.zscore(x), "ward")

figure = Figure(figsize=(12.5, 7), layout="constrained")
left, right = figure.subplots(1, 2, width_ratios=[1, 2.6])
xmsa.plot.dendrogram(tree, 4, labels=x.index, orientation="right", ax=left)
xmsa.plot.biplot(xmsa.pca(x, standardize=True), x, groups=tree.cut(4), ax=right).get_legend().remove()

picture = io.BytesIO()
figure.savefig(picture, dpi=130)
# A palette makes the file a third of the size.
small = Image.open(picture).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
small.save(Path(__file__).with_suffix(".png"), optimize=True)
