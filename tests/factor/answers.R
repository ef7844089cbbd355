# Writes answers.json: R's factor analyses of a generated table. Run Rscript answers.R in this folder.
# Every iteration is run far beyond its default tolerance, so that the answers are the optima themselves.
suppressMessages({ library(psych); library(GPArotation) })
set.seed(1)
n <- 90
pattern <- kronecker(diag(3), matrix(1, 3)) * runif(27, 0.6, 1) + runif(27, -0.1, 0.25)
factors <- matrix(rnorm(n * 3), n) + 0.5 * rnorm(n)
x <- round(10 * (factors %*% t(pattern) + 0.7 * matrix(rnorm(n * 9), n)) + 50)
r <- cor(x)
z <- scale(x)[1:5, ]

# Factors by falling variance, each with a positive sum, and the scores of the first rows.
solution <- function(loadings, phi = diag(3)) {
  loadings <- unclass(loadings)
  turn <- diag(sign(colSums(loadings)))[, order(-diag(phi %*% crossprod(loadings)))]
  loadings <- loadings %*% turn
  phi <- t(turn) %*% phi %*% turn
  weights <- function(method) factor.scores(x, loadings, Phi = phi, method = method)$weights
  found <- list(loadings = loadings, phi = phi, uniquenesses = 1 - rowSums(loadings %*% phi * loadings))
  c(found, list(regression = z %*% weights("Thurstone"), bartlett = z %*% weights("Bartlett")))
}

ml <- factanal(x, 3, rotation = "none", control = list(opt = list(factr = 1, pgtol = 0, maxit = 1000)))
axes <- fa(r, 3, fm = "pa", rotate = "none", min.err = 1e-14, max.iter = 10000)
extractions <- list(
  ml = solution(ml$loadings),
  pa = solution(axes$loadings),
  minres = solution(fa(r, 3, fm = "minres", rotate = "none")$loadings),
  principal = solution(principal(r, 3, rotate = "none")$loadings)
)

a <- extractions$ml$loadings
rotated <- function(method, normalize, ...) {
  fit <- method(a, normalize = normalize, eps = 1e-7, maxit = 100000, ...)
  solution(fit$loadings, if (is.null(fit$Phi)) diag(3) else fit$Phi)
}
orthomax_and_oblimin <- function(normalize) list(
  varimax = rotated(Varimax, normalize),
  quartimax = rotated(quartimax, normalize),
  equamax = rotated(cfT, normalize, kappa = 3 / (2 * 9)),
  oblimin = rotated(oblimin, normalize)
)
normalized <- orthomax_and_oblimin(TRUE)
promax_of <- function(rows) {
  turn <- promax(rows)$rotmat
  solution(normalized$varimax$loadings %*% turn, solve(crossprod(turn)))
}
normalized$promax <- promax_of(normalized$varimax$loadings)
normalized$promax_kaiser <- promax_of(normalized$varimax$loadings / sqrt(rowSums(a^2)))

# Two factors are too few, so that the RMSEA is not zero. It and the TLI are computed here from R's statistics:
# psych divides the RMSEA partly by n, and gives the TLI's null model the factors' Bartlett correction.
two <- fa(r, 2, fm = "ml", n.obs = n, rotate = "none")
bartlett <- cortest.bartlett(r, n)
null <- bartlett$chisq / bartlett$df
indices <- function(fit) list(
  chi_square = fit$STATISTIC, pvalue = fit$PVAL, rmsr = fit$rms, bic = fit$STATISTIC - fit$dof * log(n),
  cfi = 1 - (fit$STATISTIC - fit$dof) / (bartlett$chisq - bartlett$df)
)
two_axes <- fa(r, 2, fm = "pa", n.obs = n, rotate = "none", min.err = 1e-14, max.iter = 10000)

# Two items are keyed the other way, and a tenth of the answers are missing.
gaps <- x
gaps[, c(2, 7)] <- 100 - gaps[, c(2, 7)]
gaps[sample(length(x), length(x) / 10)] <- NA
colnames(gaps) <- letters[1:9]
keys <- replace(rep(1, 9), c(2, 7), -1)
questionnaire <- function(items) {
  r <- cor(items, use = "pairwise")
  shared <- floor(harmonic.mean(pairwiseCount(items)[lower.tri(r)]) + 1e-6)
  scale <- psych::alpha(items, keys = keys)
  keyed <- r * outer(keys, keys)
  one <- fa(keyed, 1, fm = "pa", min.err = 1e-14, max.iter = 10000)
  ml <- factanal(covmat = r, factors = 3, n.obs = shared, control = list(opt = list(factr = 1, pgtol = 0, maxit = 1000)))
  list(
    n = shared, alpha = scale$total$raw_alpha, standardized_alpha = scale$total$std.alpha,
    omega = suppressMessages(omega(keyed, 1, plot = FALSE))$omega.tot, loadings = as.vector(one$loadings),
    item_total = scale$item.stats$raw.r, corrected_item_total = scale$item.stats$r.drop,
    alpha_if_deleted = scale$alpha.drop$raw_alpha, kmo = KMO(r)$MSA,
    sphericity = cortest.bartlett(r, shared)$chisq, uniquenesses = ml$uniquenesses, chi_square = ml$STATISTIC
  )
}

answers <- list(
  gaps = gaps,
  drop = questionnaire(na.omit(gaps)),
  pairwise = questionnaire(gaps),
  indices = list(ml = indices(two), pa = indices(two_axes), principal = indices(principal(r, 2, n.obs = n))),
  rmsea_interval = list(ml = two$RMSEA[2:3], pa = two_axes$RMSEA[2:3]),
  made_with = paste0(R.version.string, ", psych ", packageVersion("psych"), ", GPArotation ", packageVersion("GPArotation")),
  x = x,
  eigenvalues = eigen(r)$values,
  kmo = list(overall = KMO(r)$MSA, per_variable = KMO(r)$MSAi),
  sphericity = list(chi_square = bartlett$chisq, dof = bartlett$df, pvalue = bartlett$p.value),
  extractions = extractions,
  normalized = normalized,
  raw = orthomax_and_oblimin(FALSE),
  factanal = list(discrepancy = ml$criteria[["objective"]], chi_square = ml$STATISTIC, dof = ml$dof, pvalue = ml$PVAL),
  two_factors = list(chi_square = two$STATISTIC, pvalue = two$PVAL, bic = two$BIC, rmsr = two$rms,
                     rmsea = sqrt((two$STATISTIC / two$dof - 1) / (n - 1)), tli = (null - two$STATISTIC / two$dof) / (null - 1))
)
jsonlite::write_json(answers, "answers.json", digits = I(13), auto_unbox = TRUE, na = "null")
