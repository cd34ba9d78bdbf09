# Writes golden_gaps.json: RISKBOUND_DATA=... Rscript golden_gaps.R
library(splines)
d <- read.csv(file.path(Sys.getenv("RISKBOUND_DATA"), "tables/hmeq.csv.gz"), na.strings = "")
formulas <- c(
  "BAD ~ is.na(DEBTINC) + ifelse(is.na(DEBTINC), 0, DEBTINC) + CLAGE",
  "BAD ~ is.na(YOJ) + ns(ifelse(is.na(YOJ), median(YOJ, na.rm = TRUE), YOJ), knots = c(4, 12))",
  "BAD ~ (is.na(DELINQ) + ifelse(is.na(DELINQ), 0, DELINQ)) * ifelse(is.na(REASON), \"Gone\", REASON)",
  "BAD ~ I(!is.na(DEROG) & DEROG > 0) + I(is.na(NINQ) | NINQ > 2)",
  "BAD ~ log(ifelse(is.na(VALUE), MORTDUE, VALUE))",
  "is.na(DEBTINC) ~ log(LOAN) + JOB"
)
found <- lapply(formulas, function(formula) {
  call <- sprintf("glm(%s, binomial, d, control = glm.control(1e-14, 100))", formula)
  fit <- eval(str2lang(call))
  list(formula = formula, call = call, rows = nobs(fit), terms = names(coef(fit)),
       coef = unname(coef(fit)), deviance = deviance(fit),
       predicted = unname(predict(fit, d, type = "response")[1:12]))
})
jsonlite::write_json(found, "golden_gaps.json", auto_unbox = TRUE, digits = 13, na = "null", pretty = TRUE)
