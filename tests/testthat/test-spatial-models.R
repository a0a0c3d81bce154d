# The log-likelihood of y ~ N(mean, variance * covariance), with the variance profiled out.
compute_dense_loglik <- function(y, mean, covariance) {
  root <- chol(covariance)
  squares <- sum(backsolve(root, y - mean, transpose = TRUE)^2)
  -sum(log(diag(root))) - length(y) / 2 * (log(2 * pi * squares / length(y)) + 1)
}

# The Newton step from `point`, in standard errors, and the inverse observed information.
expand_numerically <- function(loglik, point, scales) {
  covariance <- solve(-optimHess(point, loglik, control = list(ndeps = scales / 100)))
  gradient <- apply(diag(scales / 1e4), 1, function(step) {
    (loglik(point + step) - loglik(point - step)) / (2 * sum(step))
  })
  list(step = max(abs(covariance %*% gradient) / scales), covariance = unname(covariance))
}

test_that("the combined model has the maximum, information and impacts of dense algebra", {
  for (side in c(7, 17)) {
    plots <- simulate_spatial_plots(side)
    weights <- build_test_weights(plots)
    identity <- diag(side^2)
    for (pair in list(c("standard", "standard"), c("nearest", "binary"), c("islands", "inverse"))) {
      fit <- sacsarlm(ht ~ hm, plots, weights[[pair[1]]], weights[[pair[2]]])
      w <- lapply(weights[pair], listw2mat)
      profile <- function(p) {
        filters <- list(identity - p[1] * w[[1]], identity - p[2] * w[[2]])
        residuals <- lm.fit(
          filters[[2]] %*% fit$X,
          filters[[2]] %*% (filters[[1]] %*% plots$ht)
        )$residuals
        sum(sapply(filters, function(x) determinant(x)$modulus)) -
          side^2 / 2 * (log(2 * pi * mean(residuals^2)) + 1)
      }
      expect_equal(fit$LL, profile(coef(fit)))
      expect_lt(
        expand_numerically(profile, coef(fit)[1:2], c(fit$rho.se, fit$lambda.se))$step,
        1e-4
      )
      inverse <- solve(identity - fit$rho * w[[1]])
      filter <- identity - fit$lambda * w[[2]]
      lag <- filter %*% w[[1]] %*% inverse
      operators <- list(identity / (2 * fit$s2), lag %*% solve(filter), w[[2]] %*% solve(filter))
      traces <- crossprod(sapply(operators, function(x) x + t(x))) / 2
      information <- crossprod(cbind(0, lag %*% fit$X %*% fit$coefficients, 0, filter %*% fit$X)) /
        fit$s2
      information[1:3, 1:3] <- information[1:3, 1:3] + traces
      expect_equal(fit$resvar, solve(information), tolerance = 1e-5, ignore_attr = TRUE)
      expect_equal(
        impacts(fit)$direct,
        fit$coefficients[["hm"]] * mean(diag(inverse)),
        tolerance = 1e-6
      )
      expect_equal(impacts(fit)$total, fit$coefficients[["hm"]] * sum(inverse) / side^2)
    }
  }
  expect_output(print(summary(fit)), "lag and error model.*rho.*lambda.*on 2 df")
  expect_input_error(Hausman.test(fit), "lag and error model")
  expect_input_error(sacsarlm(ht ~ hm, plots, weights$standard, llprof = 5), "`llprof`")
  expect_input_error(print(replace(fit, "type", "other")), "unknown `type`")
})

test_that("the combined model finds the higher of two maxima, and respects intervals", {
  for (side in c(10, 17)) {
    listw <- nb2listw(cell2nb(side, side))
    for (seed in 1:4) {
      set.seed(seed)
      plots <- data.frame(hm = rnorm(side^2))
      plots$ht <- drop(
        invIrW(listw, 0.85) %*% (0.15 * plots$hm + invIrW(listw, -0.6) %*% rnorm(side^2))
      )
      fit <- function(...) suppressWarnings(sacsarlm(ht ~ hm, plots, listw, ...))
      halves <- c(fit(interval1 = c(0.2, 1))$LL, fit(interval1 = c(-1, 0.2))$LL)
      expect_equal(fit()$LL, max(halves))
    }
    expect_warning(limited <- sacsarlm(ht ~ hm, plots, listw, interval2 = c(0, 1e-9)), "lambda is")
    expect_equal(limited$rho, lagsarlm(ht ~ hm, plots, listw)$rho, tolerance = 1e-6)
  }
})

test_that("the regression of `tary` on `tarX` gives the coefficients and residuals", {
  plots <- simulate_spatial_plots()
  listw <- build_test_weights(plots)$nearest
  for (fitter in c(lagsarlm, errorsarlm, sacsarlm)) {
    fit <- fitter(ht ~ site + offset(hm), plots, listw, Durbin = TRUE)
    regression <- lm.fit(fit$tarX, fit$tary)
    expect_equal(unname(regression$coefficients), unname(fit$coefficients))
    expect_equal(regression$residuals, residuals(fit))
    expect_equal(
      bptest.Sarlm(fit)$statistic[[1]],
      64 * summary(lm(residuals(fit)^2 ~ fit$tarX))$r.squared
    )
  }
  squares <- residuals(fit)^2 / mean(residuals(fit)^2)
  expect_equal(
    bptest.Sarlm(fit, ~hm, FALSE, plots)$statistic[[1]],
    sum((fitted(lm(squares ~ plots$hm)) - 1)^2) / 2
  )
})

test_that("each family of spautolm() has the maximum and observed information of its covariance", {
  for (side in c(7, 17)) {
    plots <- simulate_spatial_plots(side, lambda = 0.4)
    plots$count <- sample(3:6, side^2, replace = TRUE)
    listw <- build_test_weights(plots)$binary
    w <- unname(listw2mat(listw))
    identity <- diag(side^2)
    covariances <- list(
      SAR = function(lambda) solve(crossprod(sqrt(plots$count) * (identity - lambda * w))),
      CAR = function(lambda) solve(identity - lambda * w) / sqrt(tcrossprod(plots$count)),
      SMA = function(lambda) crossprod((identity + lambda * w) / sqrt(plots$count))
    )
    for (family in if (side == 7) names(covariances) else "CAR") {
      fit <- spautolm(ht ~ hm, plots, listw, weights = count, family = family, llprof = c(0, 9))
      loglik <- function(p) {
        compute_dense_loglik(plots$ht, fit$X %*% p[-1], covariances[[family]](p[1]))
      }
      estimates <- coef(fit)[c(3, 1, 2)]
      expansion <- expand_numerically(loglik, estimates, sqrt(diag(fit$fdHess)))
      expect_equal(fit$LL, loglik(estimates))
      expect_lt(expansion$step, 1e-4)
      expect_equal(fit$fdHess, expansion$covariance, tolerance = 1e-3)
      expect_equal(fit$llprof$ll, c(logLik(lm(ht ~ hm, plots, weights = count)), NA))
    }
  }
  expect_output(print(summary(fit, TRUE, TRUE, TRUE)), "CAR error model.*lambda.*Nagelkerke")
})

test_that("a conditional model gives conditional means, and needs symmetric weights", {
  plots <- simulate_spatial_plots()
  weights <- build_test_weights(plots)
  expect_silent(
    fit <- spautolm(
      ht ~ hm,
      plots,
      weights$standard,
      card(weights$standard$neighbours),
      family = "CAR"
    )
  )
  trend <- fit$fit$signal_trend
  expect_equal(
    fitted(fit),
    trend + unname(fit$lambda) * lag.listw(weights$standard, plots$ht - trend)
  )
  expect_message(spautolm(ht ~ hm, plots, weights$standard, family = "CAR"), "not symmetric")
  expect_input_error(spautolm(ht ~ hm, plots, weights$nearest, family = "CAR"), "listw2U")
})

test_that("moment and two-stage estimates are unbiased, with standard errors that match their spread", {
  set.seed(1)
  listw <- nb2listw(knn2nb(knearneigh(matrix(runif(800), 400), 5)))
  inverse <- invIrW(listw, 0.4)
  plots <- data.frame(hm = rnorm(400))
  results <- replicate(150, {
    plots$error_ht <- drop(plots$hm + inverse %*% rnorm(400))
    plots$lag_ht <- drop(inverse %*% (plots$hm + rnorm(400)))
    moments <- GMerrorsar(error_ht ~ hm, plots, listw)
    two_stage <- stsls(lag_ht ~ hm, plots, listw)
    c(moments$lambda, coef(two_stage)[1], moments$lambda.se, sqrt(vcov(two_stage)[1, 1]))
  })
  expect_lt(max(abs(rowMeans(results[1:2, ]) - 0.4)), 0.025)
  expect_lt(max(abs(rowMeans(results[3:4, ]) / apply(results[1:2, ], 1, sd) - 1)), 0.15)
})

test_that("fits without a likelihood ignore units, use offsets and report missing rows", {
  plots <- simulate_spatial_plots()
  listw <- build_test_weights(plots)$nearest
  for (fitter in c(GMerrorsar, stsls, spautolm)) {
    fit <- fitter(ht ~ hm, plots, listw)
    rescaled <- fitter(ht ~ hm, transform(plots, hm = 1e9 * hm + 1e15, ht = 1e-8 * ht), listw)
    expect_equal(coef(summary(rescaled))["hm", 3], coef(summary(fit))["hm", 3], tolerance = 1e-6)
    expect_equal(
      residuals(fitter(ht ~ hm + offset(2 * hm), plots, listw)),
      residuals(fit),
      tolerance = 1e-6
    )
    incomplete <- transform(plots, hm = replace(hm, 5, NA))
    expect_warning(excluded <- fitter(ht ~ hm, incomplete, listw, na.action = na.exclude), "\"5\"")
    expect_equal(unname(which(is.na(fitted(excluded)))), 5)
    expect_output(print(summary(unserialize(serialize(fit, NULL)))), "model of 64 plots")
  }
  expect_input_error(stsls(ht ~ 1, plots, listw), "instrument")
  expect_input_error(AIC(stsls(ht ~ hm, plots, listw)), "no likelihood")
})

test_that("lmSLX() is least squares on the lagged predictors", {
  plots <- simulate_spatial_plots()
  listw <- build_test_weights(plots)$standard
  plots$lagged <- lag.listw(listw, log(plots$hm))
  fit <- lmSLX(ht ~ log(hm) + site + offset(hm), plots, listw, weights = x, Durbin = ~ log(hm))
  expected <- lm(ht ~ log(hm) + site + lagged + offset(hm), plots, weights = x)
  expect_equal(coef(summary(fit)), coef(summary(expected)), ignore_attr = TRUE)
  expect_equal(predict(fit, plots, listw), fitted(expected))
  report <- summary(impacts(fit))
  expect_equal(rownames(report$mat), c("log(hm) dy/dx", "sitemesic (F)", "sitewet (F)"))
  expect_equal(report$mat[1, "Total"], sum(coef(expected)[c(2, 5)]))
  expect_equal(report$semat[1, "Total"], sqrt(sum(vcov(expected)[c(2, 5), c(2, 5)])))
  expect_equal(lm.morantest(fit, listw)$estimate, lm.morantest(expected, listw)$estimate)
  expect_input_error(predict(fit, plots), "`listw`")
})

test_that("impacts from traces and from draws agree with their definitions", {
  plots <- simulate_spatial_plots()
  listw <- build_test_weights(plots)$nearest
  w <- listw2mat(listw)
  plots$ht <- drop(invIrW(listw, 0.5) %*% (plots$hm + 3 * rnorm(64)))
  fit <- lagsarlm(ht ~ hm, plots, listw)
  series <- impacts(fit, tr = trW(w), Q = 3)
  expect_equal(series$direct, impacts(fit)$direct, tolerance = 1e-6)
  expect_equal(
    attr(series, "Qres")$direct[3],
    fit$coefficients[[2]] * fit$rho[[1]]^2 * mean(diag(w %*% w))
  )
  expect_message(truncated <- impacts(fit, tr = trW(w, m = 2)), "inaccurate")
  expect_equal(truncated$total, impacts(fit)$total)
  draws <- sweep(matrix(rnorm(6000), 2000) %*% chol(vcov(fit)), 2, coef(fit), `+`)
  eigenvalues <- eigenw(listw)
  direct <- apply(draws, 1, function(p) p[3] * Re(mean(1 / (1 - p[1] * eigenvalues))))
  simulated <- impacts(fit, R = 4000)
  expect_equal(simulated$se$direct, sd(direct), tolerance = 0.06)
  expect_equal(
    quantile(simulated$sres$total, 1:9 / 10),
    quantile(draws[, 3] / (1 - draws[, 1]), 1:9 / 10),
    tolerance = 0.03
  )
  expect_equal(dim(HPDinterval(simulated)), c(1, 2))
  two_stage <- stsls(ht ~ hm, plots, listw)
  expect_equal(
    impacts(two_stage)$direct,
    coef(two_stage)[[3]] * mean(diag(invIrW(listw, coef(two_stage)[1]))),
    tolerance = 1e-6
  )
})

test_that("predictions of unmeasured plots are conditional normal means", {
  plots <- simulate_spatial_plots()
  listw <- build_test_weights(plots)$nearest
  is_new <- 1:64 %in% c(3, 20, 21, 28, 50)
  w <- unname(listw2mat(listw))
  for (fitter in c(lagsarlm, errorsarlm, sacsarlm)) {
    fit <- fitter(ht ~ hm, plots[!is_new, ], subset(listw, !is_new), Durbin = TRUE)
    parameters <- c(coef(fit), rho = 0, lambda = 0)
    inverse <- solve(diag(64) - parameters[["rho"]] * w)
    mean <- drop(inverse %*% cbind(1, plots$hm, w %*% plots$hm) %*% fit$coefficients)
    covariance <- tcrossprod(inverse %*% solve(diag(64) - parameters[["lambda"]] * w))
    condition <- function(contrasts) {
      gain <- covariance %*% t(contrasts) %*% solve(contrasts %*% covariance %*% t(contrasts))
      drop(mean + gain %*% contrasts %*% (plots$ht - mean))[is_new]
    }
    predict_new <- function(type, rows = which(is_new)) {
      as.vector(predict(fit, plots[rows, ], listw, type))
    }
    expect_equal(predict_new("TC"), mean[is_new])
    expect_equal(predict_new("BP"), condition(diag(64)[!is_new, ]))
    expect_equal(predict_new("BPW"), condition(w[is_new, ] %*% diag(1 * !is_new)))
    expect_equal(predict_new("BP", rev(which(is_new))), rev(predict_new("BP")))
    expect_equal(predict_new("BP1")[2], predict_new("BP", 20))
  }
  expect_input_error(predict(fit, plots[1:3, ], listw, "BP"), "In both: plots \"1\", \"2\"")
  expect_input_error(predict(fit, plots, listw, "BP"), "both the fitted plots")
  fit <- lagsarlm(ht ~ hm, plots, listw)
  precision <- crossprod(diag(64) - fit$rho * w)
  residuals <- plots$ht - as.vector(predict(fit, listw = listw, pred.type = "TC"))
  expect_equal(
    as.vector(predict(fit, listw = listw, pred.type = "BP")),
    plots$ht - drop(precision %*% residuals) / diag(precision)
  )
})

test_that("a sparse search finds a maximum near the limit of a lattice's valid interval", {
  plots <- expand.grid(x = 1:50, y = 1:50)
  weights <- nb2listw(dnearneigh(plots, 0, 1.1), style = "B")
  eigenvalues <- outer(2 * cos(pi * 1:50 / 51), 2 * cos(pi * 1:50 / 51), "+")
  for (seed in 2018:2027) {
    set.seed(seed)
    plots$hm <- rnorm(2500, 11, 3)
    plots$ht <- 3 + plots$hm + sin(plots$x / 3) + cos(plots$y / 4) + rnorm(2500)
    columns <- cbind(1, plots$hm, plots$ht)
    lagged <- apply(columns, 2, lag.listw, x = weights)
    compute_likelihood <- function(lambda) {
      products <- crossprod(columns, columns - lambda * lagged)
      sum(log(1 - lambda * eigenvalues)) + 2500 * log(solve(products)[3, 3])
    }
    expected <- optimize(compute_likelihood, c(0, 0.2504), maximum = TRUE, tol = 1e-10)$maximum
    fit <- spautolm(ht ~ hm, plots, weights, family = "CAR")
    expect_equal(unname(fit$lambda), expected, tolerance = 1e-6)
  }
})
