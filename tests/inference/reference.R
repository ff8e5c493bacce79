# Writes reference.tsv, R's answers for the synthetic rows of sample.csv: Rscript reference.R
library(sandwich); library(splines); library(nnet); library(logistf)
d <- na.omit(read.csv("sample.csv"))
sink("reference.tsv")
put <- function(...) {
  parts <- list(...)
  cat(paste(parts[-length(parts)], collapse = " "), sprintf("%.11g", parts[[length(parts)]]), sep = "\t")
  cat("\n")
}
tight <- glm.control(epsilon = 1e-15, maxit = 100)
# glm reports the weights of its last step but one, so each fit starts again from its own end.
logit <- function(f, ...) {
  call <- match.call(); call[[1]] <- quote(glm); names(call)[2] <- "formula"
  call$family <- quote(binomial); call$data <- quote(d); call$control <- quote(tight)
  fit <- eval(call); call$start <- coef(fit); refit <- eval(call); refit$call$start <- NULL; refit
}
models <- list(
  linear = lm(y ~ x + log(z) + a * b, d),
  weighted = lm(y ~ x * a + z, d, weights = w),
  origin = lm(y ~ x + z - 1, d),
  logistic = logit(t ~ x + z + a + offset(o)),
  prior = logit(t ~ x + a, weights = k),
  counts = logit(cbind(s, m - s) ~ x + a * b),
  trials = logit(I(s / m) ~ x + a, weights = m)
)
for (name in names(models)) {
  m <- models[[name]]; linear <- !inherits(m, "glm")
  put(name, "table", t(coef(summary(m))))
  put(name, "scores", c(logLik(m), AIC(m), BIC(m), deviance(m), df.residual(m)))
  if (linear) with(summary(m), put(name, "fit", c(r.squared, adj.r.squared, sigma, fstatistic)))
  else put(name, "fit", m$null.deviance)
  for (type in c("HC0", "HC1", "HC2", "HC3")) put(name, type, sqrt(diag(vcovHC(m, type))))
  put(name, "cluster", sqrt(diag(vcovCL(m, d$g))))
  put(name, "cluster HC1", sqrt(diag(vcovCL(m, d$g, type = "HC1"))))
  put(name, "rows", cbind(rstandard(m), rstudent(m), hatvalues(m), cooks.distance(m))[1:4, ])
  put(name, "drop1", drop1(m, test = if (linear) "F" else "Chisq")[-1, if (linear) 6 else 5])
  new <- d[1:3, ]
  if (linear) put(name, "predict", cbind(
    predict(m, new, interval = "confidence"),
    predict(m, new, interval = "prediction", weights = 2)[, 2:3]
  ))
  else with(predict(m, new, type = "response", se.fit = TRUE), put(name, "predict", c(fit, se.fit)))
}
for (f in c(
  "y ~ a:b", "y ~ a + a:b", "y ~ a + b - 1", "y ~ x + x:a", "y ~ x:a + z:b", "y ~ (x + a + b)^2",
  "y ~ x * a * b", "y ~ x + I(2 * x) + z + I(x - z) + w", "y ~ poly(x, 3) * b", "y ~ bs(z, df = 5)",
  "y ~ a * poly(z, 2)", "y ~ scale(z) + I(x^2)", "y ~ factor(k) + k + sqrt(z)"
)) put(f, coef(lm(as.formula(f), d)))
put("y ~ C(a, contr.sum) * x", coef(lm(y ~ C(factor(a), contr.sum) * x, d)))
put("y ~ C(a, ref='q')", coef(lm(y ~ relevel(factor(a), "q"), d)))
put("anova", unlist(anova(lm(y ~ x, d), lm(y ~ x * a, d))[2, 5:6]))
put("multinomial", t(coef(multinom(c ~ x + a, d, weights = k, reltol = 1e-15, trace = FALSE))))
f <- logistf(t ~ x + z + a, d, weights = k, control = logistf.control(xconv = 1e-10, gconv = 1e-10))
put("firth", c(f$coefficients, f$ci.lower, f$ci.upper, f$prob))
