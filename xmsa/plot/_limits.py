"""The sizes at which a plot shows less, or is drawn in another way."""

#: Leaves. A new figure grows to show so many. A larger tree is cut back to `DENDROGRAM_TIPS` branches.
DENDROGRAM_LEAVES, DENDROGRAM_TIPS = 100, 40
#: Branches of a tree beside a heat map. More would run together.
HEATMAP_TIPS = 120
#: Rows of a ranking that can all be labelled. Of more, `RANKING_ENDS` are drawn: the best and the worst.
RANKING_ROWS, RANKING_ENDS = 60, 30
#: Variables that get an arrow, and rows that all get a label, before a biplot becomes unreadable.
BIPLOT_ARROWS, BIPLOT_LABELS = 15, 60
#: Rows and columns of a table of loadings whose numbers can be read.
LOADINGS_ROWS, LOADINGS_COLUMNS = 50, 12
#: Curves of a path that can be told apart by colour.
PATH_COLOURS = 16
#: Points. More are stored as pixels even in a vector file, which would be large and slow to open.
RASTER_POINTS = 2000
