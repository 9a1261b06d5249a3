# Simulated survival with tied times, shared frailties and two strata, and R's robust statistics of it.
# In this folder: Rscript make.R
library(survival)
set.seed(1)
group <- sample(30, 120, replace = TRUE)
d <- data.frame(group, x = round(rnorm(30)[group] + rnorm(120), 2), arm = sample(0:2, 30, TRUE)[group], site = group %% 2)
d$time <- ceiling(10 * rexp(120, exp(0.5 * d$x + 0.3 * d$arm + rnorm(30)[group])))
d$event <- rbinom(120, 1, 0.75)
write.csv(d, "patients.csv", row.names = FALSE)

cox <- coxph(Surv(time, event) ~ x + factor(arm) + strata(site), d, cluster = group)
arms <- coxph(Surv(time, event) ~ factor(arm) + strata(site), d, cluster = group)
curve <- survfit(Surv(time, event) ~ 1, d, cluster = group, robust = TRUE)
c_index <- concordance(Surv(time, event) ~ x, d, cluster = group, reverse = TRUE)
expected <- list(
  cox = summary(cox)$conf.int[, -2], log_rank = arms$rscore, wald = drop(coef(cox)[2:3] %*% solve(vcov(cox)[2:3, 2:3], coef(cox)[2:3])),
  curve = with(summary(curve, c(2, 5, 20)), cbind(surv, lower, upper)), c_index = c(c_index$concordance, sqrt(c_index$var))
)
rows <- data.frame(what = rep(names(expected), lengths(expected)), value = unlist(lapply(expected, function(x) c(t(x)))))
write.csv(rows, "expected.csv", row.names = FALSE)
