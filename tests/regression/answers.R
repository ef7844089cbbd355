# Writes answers.json: generated data, and what R finds in them. Run it in this folder: Rscript answers.R
suppressMessages({library(car); library(sandwich); library(pls); library(jsonlite)})

set.seed(7)
n <- 24
x <- round(cbind(matrix(rnorm(3 * n), n) %*% chol(0.6 + 0.4 * diag(3)) %*% diag(c(1, 5, 0.3)) + 2, seq_len(n) %% 2), 2)
colnames(x) <- paste0("x", 1:4)
y <- round(drop(1 + x %*% c(2, -0.5, 3, 1) + rnorm(n) * (0.5 + abs(x[, 1] - 2))), 2)
w <- round(runif(n, 0.2, 3), 1)
new <- round(x[1:3, ] * 1.5 - 1, 2)
new_weights <- c(0.5, 1, 2)
with_total <- function(x) cbind(x[, 1:2], total = x[, 1] + x[, 2], x[, 3:4])

least_squares <- function(x, new, formula, weights) {
  data <- data.frame(x, y)
  environment(formula) <- environment()
  fit <- lm(formula, data, weights = weights)
  s <- summary(fit)
  kept <- !is.na(coef(fit))
  f <- s$fstatistic
  table <- anova(fit)
  slopes <- setdiff(names(which(kept)), "(Intercept)")
  bounds <- function(...) suppressWarnings(predict(fit, data.frame(new), level = 0.9, ...))[, 2:3]
  robust <- lapply(setNames(nm = paste0("HC", 0:3)), function(kind) {
    v <- vcovHC(fit, type = kind)
    b <- coef(fit)[slopes]
    list(stderr = sqrt(diag(v)), fvalue = drop(b %*% solve(v[slopes, slopes], b)) / length(b))
  })
  list(
    aliased = !kept, rank = fit$rank, df_model = f[[2]], df_resid = f[[3]],
    coefficients = list(params = s$coefficients[, 1], stderr = s$coefficients[, 2],
                        tvalues = s$coefficients[, 3], pvalues = s$coefficients[, 4]),
    conf_int = confint(fit, level = 0.9)[kept, ], cov_params = vcov(fit, complete = FALSE),
    figures = list(sigma = s$sigma, rss = deviance(fit), r2 = s$r.squared, adjusted_r2 = s$adj.r.squared,
                   fvalue = f[[1]], f_pvalue = pf(f[[1]], f[[2]], f[[3]], lower.tail = FALSE),
                   loglik = c(logLik(fit)), aic = AIC(fit), bic = BIC(fit)),
    vif = if (all(kept) && length(slopes) < fit$rank) vif(fit),
    anova = list(sum_squares = table[["Sum Sq"]], mean_squares = table[["Mean Sq"]],
                 fvalues = head(table[["F value"]], -1), pvalues = head(table[["Pr(>F)"]], -1)),
    diagnostics = list(fitted = fitted(fit), residuals = residuals(fit), leverage = hatvalues(fit),
                       standardized_residuals = rstandard(fit), studentized_residuals = rstudent(fit),
                       cooks_distance = cooks.distance(fit)),
    confidence = bounds(interval = "confidence"),
    prediction = bounds(interval = "prediction", weights = new_weights),
    robust = robust
  )
}

components <- function(scale) {
  fit <- pcr(y ~ x, scale = scale, validation = "CV", segments = unname(split(seq_len(n), seq_len(n) %% 5)))
  # With scale = TRUE, pls scales every fold afresh, and gives the coefficients of the scaled columns.
  params <- t(sapply(1:4, function(k) drop(coef(fit, ncomp = k, intercept = TRUE)) / c(1, if (scale) fit$scale else rep(1, 4))))
  list(intercept = params[, 1], coef = params[, -1], press = drop(fit$validation$PRESS),
       rss = colSums(drop(residuals(fit))^2), explained_ratio = cumsum(explvar(fit)) / 100)
}

alphas <- c(0.01, 0.3, 3, 100)
ridge <- function(standardize) {
  design <- cbind(1, x)
  variances <- if (standardize) diag(cov.wt(x, w, method = "ML")$cov) else rep(1, 4)
  fits <- lapply(alphas, function(alpha) {
    smoother <- solve(crossprod(design, w * design) + diag(c(0, alpha * variances)), t(w * design))
    params <- drop(smoother %*% y)
    trace <- sum(diag(design %*% smoother))
    rss <- sum(w * (y - design %*% params)^2)
    list(intercept = params[1], coef = params[-1], df = trace - 1, rss = rss, gcv = n * rss / (n - trace)^2)
  })
  lapply(setNames(nm = names(fits[[1]])), function(name) drop(do.call(rbind, lapply(fits, `[[`, name))))
}

answers <- list(
  x = x, y = y, weights = w, new = new, new_weights = new_weights, alphas = alphas,
  ols = list(
    plain = least_squares(x, new, y ~ ., NULL),
    weighted = least_squares(x, new, y ~ ., w),
    origin = least_squares(x, new, y ~ . - 1, NULL),
    aliased = least_squares(with_total(x), with_total(new), y ~ ., w)
  ),
  pcr = list(standardized = components(TRUE), raw = components(FALSE)),
  ridge = list(standardized = ridge(TRUE), raw = ridge(FALSE))
)
writeLines(toJSON(answers, digits = I(13), auto_unbox = TRUE, null = "null"), "answers.json")
