# Writes answers.json: R's principal components of a generated table. Run Rscript answers.R in this folder.
set.seed(1)
x <- round(matrix(rnorm(25 * 5), 25) %*% matrix(rnorm(5 * 5), 5) %*% diag(c(1, 2, 5, 0.5, 10)) + 20, 2)

components <- function(x, scaled) {
  fit <- prcomp(x, scale. = scaled, rank. = 3)
  signs <- sign(colSums(fit$rotation))
  scores <- sweep(fit$x, 2, signs, "*")
  list(
    deviations = fit$sdev,
    components = t(fit$rotation) * signs,
    scores = scores,
    loadings = cor(x, scores),
    hotelling_t2 = mahalanobis(scores, c(0, 0, 0), cov(scores))
  )
}
both <- function(x) list(x = x, covariances = components(x, FALSE), correlations = components(x, TRUE))

answers <- list(made_with = R.version.string, tall = both(x), wide = both(t(x[1:9, ])))
jsonlite::write_json(answers, "answers.json", digits = I(14), auto_unbox = TRUE)
