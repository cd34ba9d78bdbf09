# Writes golden_models.json: counts, ordered outcomes and matched sets, as R fits them.
#   Rscript golden_models.R OUT.json [TABLES OF EACH KIND], with RISKBOUND_DATA set.
suppressMessages({ library(splines); library(survival); library(sandwich); library(ordinal) })
arguments <- commandArgs(TRUE)
count <- if (length(arguments) > 1) as.integer(arguments[2]) else 3
set.seed(21)
tight <- glm.control(epsilon = 1e-13, maxit = 100)
tight_cox <- coxph.control(eps = 1e-11, iter.max = 100, toler.chol = 1e-13)
tight_clm <- clm.control(gradTol = 1e-10, relTol = 1e-10)

# The ends of each profile interval. `loglik(X, offset)` is the maximum on those columns.
profile_ends <- function(loglik, X, offset, coef, se) t(sapply(seq_along(coef), function(j) {
  best <- loglik(X, offset)
  rise <- function(b) best - loglik(X[, -j, drop = FALSE], offset + b * X[, j]) - qchisq(0.95, 1) / 2
  sapply(c(-1, 1), function(side) uniroot(rise, sort(coef[j] + side * c(0, 4) * se[j]), tol = 1e-10)$root)
}))
# Type II likelihood-ratio tests.
term_tests <- function(loglik, X, offset, assign, terms) {
  used <- attr(terms, "factors") > 0
  sapply(unique(assign[assign > 0]), function(k) {
    outer <- setdiff(which(apply(used, 2, function(other) all(other >= used[, k]))), k)
    without <- function(gone) loglik(X[, !assign %in% gone, drop = FALSE], offset)
    2 * (without(outer) - without(c(k, outer)))
  })
}
common <- function(call, fit, d, formula, loglik, with_intercept) {
  terms <- terms(update(formula, NULL ~ . - strata(set) - strata(stratum)))
  X <- model.matrix(terms, d)
  keep <- with_intercept | attr(X, "assign") > 0
  assign <- attr(X, "assign")[keep]
  X <- X[, keep, drop = FALSE]
  offset <- if ("o" %in% all.vars(formula)) d$o else rep(0, nrow(d))
  order <- c(colnames(X), setdiff(names(coef(fit)), colnames(X)))
  coef <- coef(fit)[order]
  se <- sqrt(diag(vcov(fit)))[order]
  slopes <- seq_len(ncol(X))
  list(call = call, formula = deparse1(formula), terms = I(order), coef = I(unname(coef)), se = I(unname(se)),
       aic = AIC(fit), bic = BIC(fit), confint = profile_ends(loglik, X, offset, coef[slopes], se[slopes]),
       lr_tests = I(term_tests(loglik, X, offset, assign, terms)))
}

counts <- function(formula, d) {
  fit <- glm(formula, binomial, d, control = tight)
  fit <- glm(formula, binomial, d, start = coef(fit), control = tight)
  loglik <- function(X, offset) -glm.fit(X, model.response(fit$model), offset = offset, family = binomial(), control = tight)$deviance / 2
  c(common("glm(formula, binomial)", fit, d, formula, loglik, TRUE), list(
    deviance = deviance(fit), null_deviance = fit$null.deviance, df_residual = df.residual(fit),
    dispersion = sum(residuals(fit, "pearson")^2) / df.residual(fit), leverage = unname(hatvalues(fit)),
    fitted = unname(fitted(fit)), robust = unname(sqrt(diag(vcovHC(fit, "HC0")))),
    clustered = if (!is.null(d$ward)) unname(sqrt(diag(vcovCL(fit, d$ward, type = "HC1"))))))
}

# Rao's statistic from VGAM's gradient and expected information, at the fit with parallel slopes.
score_test <- function(X, d, y, offset, eta, freed) {
  family <- VGAM::cumulative()
  cuts <- ncol(eta)
  at <- suppressWarnings(VGAM::vglm(y ~ 1, family, weights = d$w, etastart = eta, offset = eta, maxit = 1))
  state <- list2env(list(eta = eta, y = at@y, w = d$w, n = nrow(d), M = cuts, extra = at@extra), parent = asNamespace("VGAM"))
  state$mu <- family@linkinv(eta, at@extra)
  u <- eval(family@deriv, state)
  W <- VGAM::m2a(eval(family@weight, state), cuts)
  U <- 0; I <- 0
  for (i in seq_len(nrow(d))) {
    rows <- cbind(diag(cuts), t(X[i, -freed]) %x% rep(1, cuts), t(X[i, freed]) %x% diag(cuts))
    U <- U + t(rows) %*% u[i, ]
    I <- I + t(rows) %*% W[, , i] %*% rows
  }
  drop(t(U) %*% solve(I, U))
}

ordered <- function(formula, d) {
  fit <- clm(formula, data = d, weights = w, control = tight_clm)
  y <- d[[all.vars(formula)[1]]]
  loglik <- function(X, offset) clm.fit(y, cbind("(Intercept)" = 1, X), weights = d$w, offset = offset, control = tight_clm)$logLik
  found <- common("ordinal::clm(formula, weights = w), which MASS::polr confirms", fit, d, formula, loglik, FALSE)
  polr <- suppressWarnings(MASS::polr(formula, d, weights = w, control = list(reltol = 1e-14)))
  stopifnot(max(abs(c(coef(polr), polr$zeta) - found$coef) / found$se) < 1e-3)
  X <- model.matrix(delete.response(terms(formula)), d)
  assign <- attr(X, "assign")[-1]
  X <- X[, -1, drop = FALSE]
  offset <- if ("o" %in% all.vars(formula)) d$o else rep(0, nrow(d))
  eta <- outer(-drop(X %*% fit$beta) - offset, fit$alpha, "+")
  freed <- c(list(seq_along(assign)), lapply(unique(assign), function(k) which(assign == k)))
  # With a row for each copy, since sandwich takes weights for sampling weights.
  long <- d[rep(seq_len(nrow(d)), d$w), ]
  errors <- function(covariance) unname(sqrt(diag(covariance))[found$terms])
  has_offset <- any(offset != 0)  # sandwich's scores for clm leave an offset out.
  copies <- do.call(clm, list(formula, data = long, control = tight_clm))
  own <- predict(fit, d, interval = TRUE)
  c(found, list(
    order = levels(y), deviance = -2 * fit$logLik, null_deviance = -2 * loglik(X[, 0], offset), df_residual = polr$df.residual,
    proportional_odds = sapply(freed, function(columns) score_test(X, d, y, offset, eta, columns)),
    own_class = unname(cbind(own$fit, own$lwr, own$upr))[1:10, ],
    robust = if (!has_offset) errors(sandwich(copies)),
    clustered = if (!has_offset && !is.null(d$ward)) errors(vcovCL(copies, long$ward, type = "HC1"))))
}

matched <- function(formula, d) {
  fit <- clogit(formula, d, method = "exact", control = tight_cox)
  set <- if (is.null(d$set)) d$stratum else d$set
  y <- d[[all.vars(formula)[1]]]
  loglik <- function(X, offset) {  # clogit needs a column, so the offset can stand in as one.
    if (!ncol(X)) return(clogit(y ~ offset + strata(set), init = 1, control = coxph.control(iter.max = 0))$loglik[1])
    clogit(y ~ X + offset(offset) + strata(set), control = tight_cox)$loglik[2]
  }
  # With one case in a set, Breslow's likelihood is the exact one, and it has robust errors.
  single <- all(tapply(y, set, sum) == 1)
  c(common('survival::clogit(formula, method = "exact")', fit, d, formula, loglik, FALSE), list(
    deviance = -2 * fit$loglik[2], null_deviance = -2 * fit$loglik[1],
    robust = if (single) I(unname(sqrt(diag(vcov(do.call(clogit, list(formula, d, method = "breslow", cluster = set, control = tight_cox)))))))))
}

draw <- function(n) {
  d <- data.frame(x = round(rnorm(n, 50, 10), 1), z = round(rexp(n), 2), g = sample(c("a", "b", "c"), n, TRUE),
                  o = round(rnorm(n, 0, 0.4), 2), ward = sample(rep_len(1:20, n)))
  list(d = d, score = (d$x - 50) * rnorm(1, 0, 0.06) + d$z * rnorm(1, 0, 0.4) + (d$g == "b") * rnorm(1, 0, 0.6))
}
sides <- c("x + z + g", "x + z * g + offset(o)", "ns(x, knots = 50) + z")
cases <- list()
for (k in seq_len(count)) {
  with_outcome <- function(left, more = "") as.formula(paste(left, "~", sides[(k - 1) %% 3 + 1], more))
  drawn <- draw(40); d <- drawn$d
  d$n <- sample(1:sample(c(8, 40, 400), 1), nrow(d), TRUE)
  d$k <- rbinom(nrow(d), d$n, plogis(drawn$score))
  cases[[paste("counts", k)]] <- c(counts(with_outcome("cbind(k, n - k)"), d), list(table = d))

  drawn <- draw(80); d <- drawn$d
  latent <- drawn$score + rlogis(nrow(d))
  levels <- 3 + (k - 1) %% 4
  d$y <- cut(latent, quantile(latent, 0:levels / levels), paste0("L", levels:1), include.lowest = TRUE, ordered_result = TRUE)
  d$w <- sample(1:3, nrow(d), TRUE)
  cases[[paste("ordered", k)]] <- c(ordered(with_outcome("y"), d), list(table = d))

  sizes <- switch((k - 1) %% 4 + 1, sample(2:4, 35, TRUE), sample(4:12, 14, TRUE), c(150, 2, 5), sample(20:300, 4))
  drawn <- draw(sum(sizes)); d <- drawn$d
  d$set <- sample(rep(seq_along(sizes), sizes))
  d$ward <- NULL
  ranks <- ave(-drawn$score - rlogis(nrow(d)), d$set, FUN = rank)
  d$y <- as.integer(ranks <= if (k %% 4 == 1) 1 else sapply(sizes, function(n) sample.int(n - 1, 1))[d$set])
  cases[[paste("matched", k)]] <- c(matched(with_outcome("y", "+ strata(set)"), d), list(table = d))
}
public <- function(name) read.csv(file.path(Sys.getenv("RISKBOUND_DATA"), "tables", paste0(name, ".csv")))
cases$menarche <- counts(cbind(Menarche, Total - Menarche) ~ Age, public("menarche"))
cases$housing <- ordered(Sat ~ Infl + Type + Cont, transform(public("housing"), w = Freq, Sat = factor(Sat, c("Low", "Medium", "High"), ordered = TRUE)))
cases$infert <- matched(case ~ spontaneous + induced + strata(stratum), public("infert"))
lines <- sapply(cases, function(case) jsonlite::toJSON(Filter(Negate(is.null), case), auto_unbox = TRUE, digits = I(12), dataframe = "columns"))
writeLines(paste0("{\n", paste0(' "', names(lines), '": ', lines, collapse = ",\n"), "\n}"), arguments[1])
