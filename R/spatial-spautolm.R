# nolint start: object_name_linter. The names are those of spdep and spatialreg.

#' Fit simultaneous, conditional and moving-average error models
#'
#' Maximum likelihood for \eqn{y = X\beta + u} with spatially dependent \eqn{u}. With
#' \eqn{P} the diagonal matrix of `weights`, the covariance of \eqn{u} is \eqn{\sigma^2} times:
#'
#' | `family` | covariance |
#' | --- | --- |
#' | `"SAR"` | \eqn{(I - \lambda W)^{-1} P^{-1} (I - \lambda W')^{-1}}, as in [errorsarlm()] |
#' | `"CAR"` | \eqn{P^{-1/2} (I - \lambda S)^{-1} P^{-1/2}}, with \eqn{s_{ij} = \sqrt{w_{ij} w_{ji}}} |
#' | `"SMA"` | \eqn{(I + \lambda W) P^{-1} (I + \lambda W')} |
#'
#' A conditional model needs a symmetric precision matrix. \eqn{S} is \eqn{W} if that is symmetric, and the
#' covariance is \eqn{(I - \lambda W)^{-1} P^{-1}} if \eqn{PW} is: for row-standardised binary weights, set
#' `weights` to [card()]. Otherwise a message says that \eqn{S} replaces \eqn{W}. Weights that are not similar
#' to a symmetric matrix, such as nearest neighbours, are an error.
#'
#' @inheritParams lagsarlm
#' @inheritSection lagsarlm Matching data to weights
#' @param family `"SAR"`, `"CAR"` or `"SMA"`.
#' @param verbose Whether to report the method and the optimum.
#' @param method,trs,tol.solve,control Accepted for spatialreg scripts, and never needed, as in [lagsarlm()].
#' @param interval Narrower limits for \eqn{\lambda}.
#' @param llprof Values of \eqn{\lambda} at which to evaluate the profile log-likelihood, or a number of equally
#'   spaced ones.
#' @return A model of class `Spautolm`, with [methods][summary.standwise_spatial_fit]. Its list `fit` has
#'   `coefficients`, `s2`, `SSE`, `imat` (their covariance over `s2`), `signal_trend`, `signal_stochastic`, their
#'   sum `fitted.values`, and `residuals`. The other fields include `lambda`, its standard error `lambda.se` from
#'   the observed information, the covariance `fdHess` of `lambda` and the coefficients, the log-likelihood `LL`,
#'   `LL0` at \eqn{\lambda = 0}, and `llprof`.
#' @family spatial models
#' @examples
#' set.seed(1)
#' plots <- data.frame(mean_ht = rnorm(100, 11, 3))
#' plots$top_ht <- 3 + plots$mean_ht + sin(1:100 / 8) + rnorm(100)
#' binary <- nb2listw(cell2nb(10, 10), style = "B")
#' summary(spautolm(top_ht ~ mean_ht, plots, binary, family = "CAR"))
#' @export
spautolm <- function(
  formula,
  data = list(),
  listw,
  weights = NULL,
  na.action = NULL,
  family = "SAR",
  method = "eigen",
  verbose = NULL,
  trs = NULL,
  interval = NULL,
  zero.policy = NULL,
  tol.solve = NULL,
  llprof = NULL,
  control = list(),
  ...
) {
  check_dots_empty(...)
  check_sar_tuning(method, control)
  family <- check_choice(family, names(error_families))
  links <- convert_listw_to_links(listw, zero.policy)
  frame <- build_sar_frame(formula, data, links, na.action, substitute(weights))
  problem <- build_sar_problem(
    frame,
    error_families[[family]]$form,
    FALSE,
    check_interval(interval)
  )
  baseline <- fit_sar_baseline(problem)
  likelihood <- new_error_likelihood(error_families[[family]], problem, frame$links, baseline)
  optimum <- likelihood$maximise(likelihood, problem)
  lambda <- c(lambda = optimum$estimates)
  warn_if_at_limit(lambda[optimum$at_limit])
  gls <- fit_error_gls(likelihood, optimum$estimates)
  covariance <- compute_observed_covariance(likelihood, optimum, gls, problem)
  model <- list(
    fit = build_spautolm_fit(likelihood, optimum$estimates, gls, problem, frame$rows),
    lambda = lambda,
    lambda.se = sqrt(covariance[1, 1]),
    fdHess = covariance,
    LL = gls$loglik + likelihood$log_det_factor * optimum$log_det,
    LL0 = c(baseline$loglik),
    LLNullLlm = baseline$null,
    parameters = ncol(problem$x) + 2,
    family = family,
    method = optimum$method,
    interval = drop(optimum$intervals),
    weights = problem$precision,
    X = problem$design,
    Y = stats::setNames(problem$y, frame$rows),
    llprof = if (!is.null(llprof)) profile_error_likelihood(likelihood, problem, llprof),
    call = match.call()
  )
  if (isTRUE(verbose)) {
    report_optimum(model, lambda)
  }
  new_spatial_fit(c(model, describe_sar_design(frame, problem)), "Spautolm")
}

# The log-likelihood has the term `log_det_factor` * ln |I - `sign` * lambda W|. `build_gram` returns the function of
# lambda that gives F' Q F, for the precision matrix Q of the errors.
error_families <- list(
  SAR = list(
    form = "error",
    sign = 1,
    log_det_factor = 1,
    build_gram = function(links, columns, root_weights) {
      lagged <- compute_spatial_lag(links, columns)
      function(lambda) crossprod(root_weights * (columns - lambda * lagged))
    }
  ),
  CAR = list(
    form = "conditional",
    sign = 1,
    log_det_factor = 1 / 2,
    build_gram = function(links, columns, root_weights) {
      weighted <- root_weights * columns
      products <- list(
        crossprod(weighted),
        crossprod(weighted, compute_spatial_lag(links, weighted))
      )
      function(lambda) products[[1]] - lambda * products[[2]]
    }
  ),
  SMA = list(
    form = "moving_average",
    sign = -1,
    log_det_factor = -1,
    build_gram = function(links, columns, root_weights) {
      function(lambda) crossprod(root_weights * solve_spatial_filter(links, -lambda, columns))
    }
  )
)

new_error_likelihood <- function(family, problem, links, baseline) {
  root_weights <- sqrt(problem$precision)
  is_conditional <- family$form == "conditional"
  if (is_conditional) {
    links <- build_conditional_links(links, root_weights)
  }
  # Least-squares residuals replace the response, which keeps the cross-products well conditioned.
  columns <- cbind(problem$x, problem$y - problem$offset - problem$x %*% baseline$beta)
  c(
    family,
    list(
      links = links,
      compute_gram = family$build_gram(links, columns, root_weights),
      maximise = if (family$form == "moving_average") {
        maximise_moving_average
      } else {
        maximise_autoregression
      },
      signal_scale = if (is_conditional) root_weights else 1,
      ols_beta = baseline$beta,
      precision = problem$precision
    )
  )
}

build_conditional_links <- function(links, root_weights) {
  if (compute_link_sums(links)$symmetric) {
    return(links)
  }
  symmetric <- symmetrise_by_similarity(links)
  if (is.null(symmetric)) {
    abort(
      "`family = \"CAR\"` needs symmetric weights. Use listw2U(), or make.sym.nb() on the neighbours."
    )
  }
  links$weight <- links$weight * rep.int(root_weights^2, links$counts)
  if (!compute_link_sums(links)$symmetric) {
    inform(
      "`listw` is not symmetric, as `family = \"CAR\"` requires, so the weights sqrt(w_ij * w_ji) are used."
    )
  }
  symmetric
}

# Generalised least squares at `lambda`. `loglik` lacks the log-determinant.
fit_error_gls <- function(likelihood, lambda) {
  root <- chol(likelihood$compute_gram(lambda))
  last <- ncol(root)
  squares <- root[last, last]^2
  list(
    beta = likelihood$ols_beta + backsolve(root, root[, last], k = last - 1),
    unit_covariance = chol2inv(root, last - 1),
    squares = squares,
    loglik = c(compute_normal_loglik(squares, likelihood$precision, NA))
  )
}

# The profile log-likelihood, or NA outside the valid interval.
compute_error_loglik <- function(lambda, likelihood) {
  task <- new_engine_task("Fitting")
  filter <- stop_on_error(rs_solve_spatial_filter(
    likelihood$links,
    likelihood$sign * lambda,
    numeric(),
    task
  ))
  if (is.null(filter)) {
    return(NA_real_)
  }
  fit_error_gls(likelihood, lambda)$loglik + likelihood$log_det_factor * filter$log_det
}

find_lambda_interval <- function(likelihood, problem) {
  valid <- stop_on_error(rs_valid_interval(likelihood$links, new_engine_task("Fitting")))
  valid <- range(likelihood$sign * valid) * (1 - 1e-6)
  interval <- c(max(valid[1], problem$intervals[1]), min(valid[2], problem$intervals[2]))
  if (interval[1] >= interval[2]) {
    abort(
      "`interval` lies outside the values that these weights allow: ",
      toString(signif(valid, 4)),
      "."
    )
  }
  interval
}

maximise_autoregression <- function(likelihood, problem) {
  stop_on_error(rs_fit_sar(likelihood$links, list(problem), new_engine_task("Fitting")))[[1]]
}

# Each evaluation solves a sparse system, so the engine's search, which needs a cheap sum of squares, does not apply.
maximise_moving_average <- function(likelihood, problem) {
  interval <- find_lambda_interval(likelihood, problem)
  tolerance <- 1e-8 * min(diff(interval), max(abs(interval)))
  lambda <- stats::optimize(
    compute_error_loglik,
    interval,
    likelihood,
    maximum = TRUE,
    tol = tolerance
  )$maximum
  task <- new_engine_task("Fitting")
  list(
    estimates = lambda,
    log_det = stop_on_error(rs_solve_spatial_filter(
      likelihood$links,
      -lambda,
      numeric(),
      task
    ))$log_det,
    log_det_curvature = -stop_on_error(rs_spatial_multipliers(likelihood$links, -lambda, task))[2],
    at_limit = min(abs(lambda - interval)) < 100 * tolerance,
    intervals = interval,
    method = "sparse factorisation"
  )
}

# The inverse observed information of lambda and beta. The variance of lambda is minus the reciprocal curvature of the
# profile log-likelihood, and beta varies with it along the profile.
compute_observed_covariance <- function(likelihood, optimum, gls, problem) {
  step <- 1e-3 / sqrt(abs(optimum$log_det_curvature))
  below <- fit_error_gls(likelihood, optimum$estimates - step)
  above <- fit_error_gls(likelihood, optimum$estimates + step)
  curvature <- (below$loglik - 2 * gls$loglik + above$loglik) /
    step^2 +
    likelihood$log_det_factor * optimum$log_det_curvature
  slopes <- c(1, problem$to_units %*% (above$beta - below$beta) / (2 * step))
  covariance <- tcrossprod(slopes) * if (curvature < 0) -1 / curvature else NaN
  covariance[-1, -1] <- covariance[-1, -1] +
    gls$squares / length(problem$y) * unscale_covariance(gls$unit_covariance, problem)
  covariance
}

# The stochastic signal is lambda W (y - trend) (Cressie 1993, p. 564).
build_spautolm_fit <- function(likelihood, lambda, gls, problem, rows) {
  trend <- stats::setNames(drop(problem$x %*% gls$beta) + problem$offset, rows)
  scale <- likelihood$signal_scale
  signal <- lambda * compute_spatial_lag(likelihood$links, scale * (problem$y - trend)) / scale
  list(
    coefficients = unscale_coefficients(gls$beta, problem),
    SSE = gls$squares,
    s2 = gls$squares / length(rows),
    imat = unscale_covariance(gls$unit_covariance, problem),
    N = length(rows),
    signal_trend = trend,
    signal_stochastic = stats::setNames(signal, rows),
    fitted.values = trend + signal,
    residuals = problem$y - trend - signal
  )
}

profile_error_likelihood <- function(likelihood, problem, llprof) {
  if (!is.numeric(llprof) || !all(is.finite(llprof))) {
    abort(
      "`llprof` must be a number of points or values of lambda, not ",
      describe_value(llprof),
      "."
    )
  }
  if (length(llprof) == 1) {
    interval <- find_lambda_interval(likelihood, problem)
    llprof <- seq(interval[1], interval[2], length.out = check_count(llprof, max = 1e5))
  }
  list(lambda = llprof, ll = vapply(as.double(llprof), compute_error_loglik, 0, likelihood))
}
# nolint end
