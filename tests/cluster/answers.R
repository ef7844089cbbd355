# Writes answers.json. From this folder: Rscript answers.R
set.seed(1)
centres <- matrix(rnorm(12, sd = 2), 4)
x <- round(centres[rep(1:4, c(7, 5, 3, 1)), ] + matrix(rnorm(48), 16), 3)[sample(16), ]

answer <- function(method, d, power = 1) {
  tree <- hclust(d^power, method)
  tree$height <- tree$height^(1 / power)
  list(
    heights = tree$height,
    cuts = t(cutree(tree, 2:6)),
    cophenetic = as.vector(cophenetic(tree)),
    correlation = cor(d, cophenetic(tree)),
    silhouettes = cluster::silhouette(cutree(tree, 4), d)[, "sil_width"]
  )
}

d <- dist(x)
trees <- list(
  single = answer("single", d),
  complete = answer("complete", d),
  average = answer("average", d),
  weighted = answer("mcquitty", d),
  ward = answer("ward.D2", d),
  centroid = answer("centroid", d, 2),
  median = answer("median", d, 2),
  "average cityblock" = answer("average", dist(x, "manhattan"))
)
jsonlite::write_json(list(x = x, trees = trees), "answers.json", digits = I(14), auto_unbox = TRUE)
