# Writes golden_checks.json: RISKBOUND_DATA=... Rscript golden_checks.R
suppressMessages({library(splines); library(survival); library(emmeans); library(VGAM)})
table <- function(name) read.csv(file.path(Sys.getenv("RISKBOUND_DATA"), "tables", name))
birthwt <- table("birthwt.csv"); titanic <- table("titanic_train.csv"); infert <- table("infert.csv")
menarche <- table("menarche.csv"); alligators <- table("alligators.csv"); housing <- table("housing.csv")
housing$Sat <- factor(housing$Sat, c("Low", "Medium", "High"), ordered = TRUE)
alligators$foodchoice <- relevel(factor(alligators$foodchoice), "Fish")
wide <- reshape(housing, direction = "wide", idvar = c("Infl", "Type", "Cont"), timevar = "Sat")
tight <- glm.control(1e-14, 100)

# The estimate and its error, for the first setting against the second.
pair <- function(fit, specs, at, ...) {
  grid <- suppressMessages(emmeans(fit, specs, at = at, ...))
  found <- summary(contrast(grid, list(c(1, -1))))
  c(found$estimate, found$SE)
}
# The profile interval and the likelihood ratio's p, from fits with the contrast as an offset.
profiled <- function(fit, rows) {
  d <- -diff(model.matrix(delete.response(terms(fit)), rows, xlev = fit$xlevels))[1, ]
  X <- model.matrix(fit)
  rise <- function(value) glm.fit(X %*% MASS::Null(d), fit$y, offset = X %*% d * value / sum(d^2),
                                  family = binomial(), control = tight)$deviance - deviance(fit)
  end <- function(side) uniroot(function(v) rise(v) - qchisq(0.95, 1), sum(d * coef(fit)) + c(0, 4 * side), tol = 1e-12)$root
  c(end(-1), end(1), pchisq(rise(0), 1, lower.tail = FALSE))
}
# Twice the fall in Firth's penalised likelihood when only the first columns are free.
penalised <- function(fit, free) {
  X <- scale(model.matrix(fit), FALSE)
  loss <- function(b) {
    p <- plogis(drop(X[, seq_along(b)] %*% b))
    -sum(dbinom(fit$y, 1, p, log = TRUE)) - determinant(crossprod(X * sqrt(p * (1 - p))))$modulus / 2
  }
  2 * (nlminb(numeric(free), loss)$objective - nlminb(numeric(ncol(X)), loss)$objective)
}
rows <- function(fit, at = c(1:6, 20)) list(
  row = as.integer(names(fitted(fit))[at]) - 1, fitted = fitted(fit)[at],
  deviance_residual = residuals(fit)[at], pearson_residual = residuals(fit, "pearson")[at],
  leverage = hatvalues(fit)[at], cooks_distance = cooks.distance(fit)[at])
# The score test for groups in order of the fitted probability, with like variances.
by_risk <- function(fit, count) {
  variances <- tapply(fitted(fit) * (1 - fitted(fit)), ties <- factor(round(predict(fit), 9)), sum)
  group <- factor(floor(count * (cumsum(variances) - variances / 2) / sum(variances))[ties])
  X <- model.matrix(fit)[, -1]
  found <- anova(glm(fit$y ~ X, binomial, control = tight), glm(fit$y ~ X + group, binomial), test = "Rao")
  c(found$Df[2], found$Rao[2])
}

spline <- glm(low ~ ns(lwt, 3) + age + factor(race) * smoke, binomial, birthwt, control = tight)
gappy <- glm(Survived ~ Age + Sex + factor(Pclass) + Fare, binomial, titanic, control = tight)
counts <- glm(cbind(Menarche, Total - Menarche) ~ Age, binomial, menarche, control = tight)
weighted <- glm(I(Sat == "High") ~ Infl + Type, binomial, housing, Freq, control = tight)
many <- nnet::multinom(foodchoice ~ lake + size, alligators, freq, reltol = 1e-16, maxit = 999, trace = FALSE)
ordered <- MASS::polr(Sat ~ Infl * Cont + Type, housing, Freq, Hess = TRUE, control = list(reltol = 1e-16))
by_cell <- vglm(cbind(Freq.Low, Freq.Medium, Freq.High) ~ Infl + Type + Cont, propodds, wide, epsilon = 1e-13)
matched <- clogit(case ~ spontaneous * induced + strata(stratum), infert)
as_counts <- glm(case ~ spontaneous * induced + factor(stratum), poisson, infert, control = tight)

calls <- alist(
  spline = pair(spline, "lwt", list(lwt = c(170, 110))),
  spline_profile = profiled(spline, data.frame(lwt = c(170, 110), age = 0, race = 1, smoke = 0)),
  spline_robust = pair(spline, "lwt", list(lwt = c(170, 110)), vcov. = sandwich::vcovHC(spline, "HC0")),
  spline_clusters = pair(spline, "lwt", list(lwt = c(170, 110)), vcov. = sandwich::vcovCL(spline, birthwt$age, "HC1")),
  within = pair(spline, "smoke", list(smoke = c(1, 0), race = 3)),
  within_profile = profiled(spline, data.frame(lwt = 100, age = 0, race = 3, smoke = 1:0)),
  many = {
    d <- kronecker(diag(4), t(c(0, 1, -1, 0, 0)))
    rbind(drop(d %*% c(t(coef(many)))), sqrt(diag(d %*% vcov(many) %*% t(d))))
  },
  ordered = pair(ordered, "Cont", list(Cont = c("Low", "High"), Infl = "Medium")),
  matched = c(sum(c(2, 0, 2) * coef(matched)), sqrt(c(2, 0, 2) %*% vcov(matched) %*% c(2, 0, 2))),
  compare_spline = anova(update(spline, . ~ lwt + smoke), spline)[2, c("Df", "Deviance")],
  compare_offset = anova(update(spline, . ~ smoke + offset(age / 10)), spline)[2, c("Df", "Deviance")],
  compare_counts = anova(counts, update(counts, . ~ poly(Age, 3)))[2, c("Df", "Deviance")],
  compare_many = anova(update(many, . ~ size), many)[2, c(5, 6)],
  compare_ordered = anova(update(ordered, . ~ Infl), ordered)[2, c(5, 6)],
  compare_matched = c(2, 2 * (matched$loglik[2] - clogit(case ~ I(spontaneous + induced) + strata(stratum), infert)$loglik[2])),
  compare_firth = c(2, penalised(glm(low ~ lwt + smoke + factor(race), binomial, birthwt), 3)),
  rows_gappy = rows(gappy), rows_counts = rows(counts), rows_weighted = rows(weighted),
  rows_matched = with(rows(as_counts), list(row = row, fitted = fitted, deviance_residual = deviance_residual,
                                            pearson_residual = pearson_residual, leverage = leverage - fitted)),
  leverage_ordered = rowSums(hatvalues(by_cell)),
  vif_spline = car::vif(spline), vif_gappy = car::vif(gappy), vif_ordered = car::vif(ordered),
  vif_matched = diag(solve(cov2cor(vcov(matched)))),
  fit_counts = c(df.residual(counts), sum(residuals(counts, "pearson")^2)),
  fit_ordered = c(df.residual(by_cell), sum(residuals(by_cell, "pearson")^2), deviance(by_cell)),
  fit_gappy = by_risk(gappy, 10)
)
plain <- function(x) if (is.data.frame(x)) unname(unlist(x)) else if (is.list(x)) lapply(x, unname) else unname(x)
found <- lapply(calls, function(call) list(call = deparse1(call), value = plain(suppressMessages(eval(call)))))
jsonlite::write_json(found, "golden_checks.json", auto_unbox = TRUE, digits = I(12), pretty = TRUE)
