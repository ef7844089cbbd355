# Writes answers_shrinkage.json: generated data, and what R's plsr and step find in them.
# Run it in this folder: Rscript answers_shrinkage.R
suppressMessages({library(pls); library(jsonlite)})

set.seed(11)
n <- 30
x <- round(matrix(rnorm(3 * n), n) %*% matrix(rnorm(18), 3) + matrix(rnorm(6 * n), n) %*% diag(1:6 / 6) + 3, 2)
y <- round(x %*% matrix(rnorm(12), 6) + matrix(rnorm(2 * n), n), 2)
labels <- sample(rep(1:4, c(5, 7, 8, 10)))

partial <- function(y, scale) {
  segments <- unname(split(seq_along(labels), labels))
  fit <- plsr(y ~ x, ncomp = 4, scale = scale, validation = "CV", segments = segments)
  q <- unclass(fit$Yloadings)
  signs <- apply(q, 2, function(column) sign(column[which.max(abs(column))]))
  signed <- function(a) sweep(unclass(a), 2, signs, "*")
  explained <- colSums(q^2) * colSums(fit$scores^2)
  list(
    x_weights = signed(fit$loading.weights), x_loadings = signed(fit$loadings), y_loadings = drop(t(signed(q))),
    vip = sqrt(6 * drop(unclass(fit$loading.weights)^2 %*% explained) / sum(explained)), scores = signed(fit$scores),
    coef = drop(coef(fit)) / if (scale) fit$scale else 1,
    path = list(press = drop(t(fit$validation$PRESS)), rss = drop(t(apply(residuals(fit)^2, 2:3, sum))),
                explained_ratio = cumsum(explvar(fit)) / 100)
  )
}

set.seed(29)
n <- 32
table <- data.frame(round(matrix(rnorm(6 * n), n) + 3 * rnorm(n), 2))
names(table) <- letters[1:6]
table$g <- sample(c("p", "q", "r"), n, TRUE)
table$h <- sample(c("s", "t", "u", "v"), n, TRUE)
table$w <- round(runif(n, 0.5, 2), 1)
table$y <- with(table, round(a - 0.4 * b + 0.3 * c + 0.5 * (g == "q") * d + 0.7 * (h == "t") + rnorm(n), 2))

selection <- function(formula, criterion, direction, weighted = FALSE) {
  table$w <- if (weighted) table$w else 1
  model <- as.formula(formula)
  start <- lm(if (direction == "forward") update(model, . ~ 1) else model, table, weights = w)
  penalty <- if (criterion == "aic") 2 else log(n)
  fit <- step(start, list(upper = model), direction = direction, k = penalty, trace = 0)
  list(formula = formula, criterion = criterion, direction = direction, weighted = weighted,
       steps = I(fit$anova$Step[-1]), rss = I(fit$anova[["Resid. Dev"]]), df_resid = I(fit$anova[["Resid. Df"]]),
       value = AIC(fit, k = penalty), fitted = head(unname(fitted(fit))))
}
plain <- "y ~ a + b + c + d + e + f"
mixed <- "y ~ a + b + c + d + e + f + g + h + d:g + a:h + a:b"
aliased <- "y ~ a + b + c + I(a + b) + d + g + e"

answers <- list(
  x = x, y = y, labels = labels, table = as.list(table),
  pls = list(one = partial(y[, 1], TRUE), raw = partial(y[, 1], FALSE), two = partial(y, TRUE)),
  stepwise = list(
    selection(plain, "aic", "both"), selection(plain, "bic", "forward", TRUE),
    selection(mixed, "aic", "both"), selection(mixed, "bic", "both", TRUE), selection(mixed, "bic", "backward"),
    selection(mixed, "aic", "forward"), selection(aliased, "aic", "both")
  )
)
writeLines(toJSON(answers, digits = I(13), auto_unbox = TRUE), "answers_shrinkage.json")
