# Writes answers.json: Rscript answers.R
library(cluster)
set.seed(4)
n <- 14
punch <- function(column) replace(column, sample(n, 2), NA)
grades <- c("low", "fair", "unused", "high", "top")
mixed <- data.frame(
  pay = round(rlnorm(n, 8), 1),
  age = punch(sample(20:60, n)),
  town = punch(factor(sample(c("north", "east", "south"), n, TRUE))),
  grade = punch(ordered(sample(grades[-3], n, TRUE), grades)),
  smokes = punch(runif(n) < 0.4),
  rare = punch(rbinom(n, 1, 0.3)),
  code = sample(c(10, 20, 35), n, TRUE),
  flat = rep(2.5, n)
)
w <- c(2, 1, 0.5, 3, 1, 1.5, 0, 1)
coded <- transform(mixed, code = factor(code))
gower <- function(...) daisy(coded, "gower", type = list(asymm = "rare"), warnType = FALSE, ...)
d <- gower()
labels <- cutree(hclust(d, "average"), 3)

x <- matrix(round(rexp(n * 5), 3), n)
x[sample(n * 5, 9)] <- NA
r <- cor(x, use = "pairwise")
heights <- function(d) sapply(c("single", "complete", "average", "mcquitty"), \(m) hclust(d, m)$height, simplify = FALSE)
jsonlite::write_json(
  list(
    mixed = as.list(mixed), grades = grades, w = w,
    gower = c(d), weighted = c(gower(weights = w)), plain = c(daisy(mixed, "gower", warnType = FALSE)),
    gower_heights = heights(d), labels = labels, silhouette = silhouette(labels, d)[, "sil_width"],
    cophenetic = cor(d, cophenetic(hclust(d, "average"))),
    x = x,
    dist = list(
      euclidean = c(dist(x)), cityblock = c(dist(x, "manhattan")), chebyshev = c(dist(x, "maximum")),
      canberra = c(dist(x, "canberra")), minkowski = c(dist(x, "minkowski", p = 2.5)),
      seuclidean = c(dist(scale(x))), jaccard = c(dist(x > 0.5, "binary"))
    ),
    heights = heights(dist(x)), variables = hclust(as.dist(1 - abs(r)), "average")$height
  ),
  "answers.json", digits = 14, na = "null", auto_unbox = TRUE
)
