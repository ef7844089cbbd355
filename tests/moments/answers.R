# Writes answers.json: Rscript answers.R
set.seed(15)
n <- 40
x <- round(matrix(rnorm(n * 5), n) %*% chol(0.6 + 0.4 * diag(5)) * rep(c(1, 10, 0.1, 3, 1), each = n) + 5, 3)
x[sample(length(x), 40)] <- NA
repeats <- sample(0:3, n, replace = TRUE)
repeated <- x[rep(seq_len(n), repeats), ]
rounded <- round(cor(matrix(rnorm(4 * 6), 4)), 1)
answers <- list(
  x = x,
  counts = psych::pairwiseCount(x),
  mean = colMeans(x, na.rm = TRUE),
  cov = cov(x, use = "pairwise"),
  corr = cor(x, use = "pairwise"),
  complete_cov = cov(x, use = "complete"),
  z = scale(x),
  repeats = repeats,
  repeated_cov = cov(repeated, use = "pairwise"),
  repeated_corr = cor(repeated, use = "pairwise"),
  rounded = rounded,
  smoothed = suppressWarnings(psych::cor.smooth(rounded))
)
jsonlite::write_json(answers, "answers.json", digits = I(15), na = "null")
