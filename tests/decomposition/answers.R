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

# Two factors and noise, with a tenth of the values missing.
gappy <- round(matrix(rnorm(40 * 2), 40) %*% matrix(rnorm(2 * 5), 2) + matrix(rnorm(40 * 5), 40) + 10, 2)
gappy[sample(length(gappy), 20)] <- NA
pairwise <- psych::principal(gappy, 2, rotate = "none")
gaps <- list(
  x = gappy,
  dropped = components(na.omit(gappy), TRUE),
  eigenvalues = pairwise$values,
  loadings = unclass(pairwise$loadings),
  covariance_eigenvalues = eigen(cov(gappy, use = "pairwise"))$values
)

answers <- list(made_with = R.version.string, tall = both(x), wide = both(t(x[1:9, ])), gaps = gaps)
jsonlite::write_json(answers, "answers.json", digits = I(14), auto_unbox = TRUE, na = "null")
