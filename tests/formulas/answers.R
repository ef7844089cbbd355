# Writes answers.json: generated data, and what R finds in them. Run it in this folder: Rscript answers.R
suppressMessages({library(car); library(sandwich); library(lmtest); library(splines); library(jsonlite)})

set.seed(11)
n <- 72
data <- data.frame(
  grade = sample(c("a", "b", "c"), n, TRUE), site = sample(c("north", "south"), n, TRUE),
  years = round(runif(n, 0, 30), 1), size = round(rlnorm(n, 3), 1), firm = sample(14, n, TRUE),
  w = round(runif(n, 0.3, 3), 1)
)
data$pay <- with(data, round(30 + (grade == "b") * years / 3 + years + log(size) + rnorm(14)[firm] + rnorm(n, 0, 4), 2))
data$team <- ifelse(data$grade == "c", "c", paste0(data$grade, data$firm %% 2))  # Nested in the grades.
data$shift <- ifelse(data$grade == "c" | seq_len(n) %% 2, "day", "night")  # One cell is empty.
data$bonus <- replace(round(rnorm(n), 2), c(3, 40), NA)
data$union <- replace(sample(c("no", "yes"), n, TRUE), c(3, 17, 72), NA)
new <- data.frame(
  grade = c("c", "b"), site = "south", years = c(4, 21), size = c(9, 50), bonus = c(1, -1), union = "yes"
)

answers <- function(formula, weights = NULL) {
  environment(formula) <- environment()
  fit <- lm(formula, data, weights = weights)
  terms <- seq_along(labels(terms(fit)))
  kept <- setdiff(seq_len(n), na.action(fit))
  r <- diag(length(coef(fit)))[2:3, ] + 0.5 * diag(length(coef(fit)))[3:4, ]
  under <- function(v, df) {
    tests <- Anova(fit, vcov. = v)
    wald <- linearHypothesis(fit, r, c(1, -2), vcov. = v)$F[2]
    list(
      stderr = sqrt(diag(v)), pvalues = coeftest(fit, v, df = df)[, 4], conf_int = coefci(fit, vcov. = v, df = df),
      term_f = tests$F[terms], term_p = pf(tests$F, tests$Df, df, lower.tail = FALSE)[terms],
      wald_f = wald, wald_p = pf(wald, 2, df, lower.tail = FALSE)
    )
  }
  list(
    params = coef(fit), dropped = I(as.integer(na.action(fit)) - 1), term_df = Anova(fit)$Df[terms],
    term_squares = Anova(fit)$`Sum Sq`[terms], sequential_f = anova(fit)$`F value`[terms],
    sequential_p = anova(fit)$`Pr(>F)`[terms], gvif = if (attr(terms(fit), "intercept")) as.matrix(vif(fit))[, 1],
    interval = predict(fit, new, interval = "confidence"), cooks = cooks.distance(fit),
    classical = under(vcov(fit), df.residual(fit)), HC3 = under(vcovHC(fit), df.residual(fit)),
    cluster = under(vcovCL(fit, cluster = data$firm[kept], type = "HC1"), length(unique(data$firm[kept])) - 1),
    HAC = under(NeweyWest(fit, lag = 3, prewhite = FALSE, adjust = TRUE), df.residual(fit))
  )
}

aliased <- function(formula) {
  tests <- head(Anova(lm(formula, data)), -1)
  list(df = tests$Df, fvalues = tests$`F value`)
}

found <- suppressMessages(list(
  data = data, new = new,
  interaction = answers(pay ~ grade * years + log(size)),
  weighted = answers(pay ~ grade * site + poly(years, 2), data$w),
  gaps = answers(log(pay) ~ union + bonus * grade + I(years^2)),
  splines = answers(pay ~ C(factor(grade), contr.sum) + bs(years, df = 5) + scale(size)),
  no_intercept = answers(pay ~ 0 + grade + site + grade:years),
  nested = aliased(pay ~ grade + team + years), empty_cell = aliased(pay ~ years + grade * shift)
))
write_json(found, "answers.json", digits = I(13), auto_unbox = TRUE, dataframe = "columns", na = "null", null = "null")
