#' Convert a fit or a data frame to equations
#'
#' @param x A fit from [allometry()], used for every species; a list of fits with the same components, named by
#'   species, of which one named `other` serves the remaining species; or a data frame with the columns that
#'   [read_equations()] describes.
#' @param site For fits with a site effect, the site of all stands. By default it is a new site, whose unknown effect
#'   is part of the uncertainty.
#' @param components For fits, whether to add a quantity `<component>_biomass` for each component.
#' @param carbon_fraction For fits, the fraction of dry mass that is carbon.
#' @return The [equations]. From fits, `biomass` is the sum of the components other than `root`, and `root_biomass`
#'   is that component; `carbon` and `root_carbon` are their carbon. Their uncertainty is the posterior's.
#' @seealso [stand_biomass()], which also gives prediction intervals and flags extrapolation.
#' @examples
#' equations <- as_equations(allometry(simulated_felled_trees(39, seed = 1), seed = 1))
#' metrics <- stand_metrics(simulated_network(5, seed = 1), equations)
#' head(metrics[c("plot", "year", "carbon", "root_carbon")])
#' @export
as_equations <- function(x, site = NULL, components = FALSE, carbon_fraction = 0.47) {
  if (is_allometry_or_list(x)) {
    quantities <- build_allometry_quantities(
      check_species_fits(x, "x"),
      site,
      check_flag(components)
    )
    return(new_equations(add_carbon_quantities(quantities, carbon_fraction)))
  }
  is_given <- c(
    site = !missing(site),
    components = !missing(components),
    carbon_fraction = !missing(carbon_fraction)
  )
  if (any(is_given)) {
    abort(format_column_names(names(is_given)[is_given]), " applies only to fits from allometry().")
  }
  if (is.data.frame(x)) {
    is_used <- normalize_field_name(names(x)) %in%
      normalize_field_name(unlist(equation_table_fields))
    return(build_table_equations(convert_to_sheet(as.data.frame(x)[is_used], "the data frame")))
  }
  if (!inherits(x, "standwise_equations")) {
    abort(
      "Expected equations, a fit from allometry() or a data frame of coefficients, not ",
      describe_value(x),
      "."
    )
  }
  upgrade_stored_object(x)
}

is_allometry_or_list <- function(x) {
  inherits(x, "standwise_allometry") ||
    (is.list(x) && !is.object(x) && length(x) > 0 && inherits(x[[1]], "standwise_allometry"))
}

build_allometry_quantities <- function(fits, site, includes_components) {
  if (!is.null(site)) {
    site <- format_ids(site)
    is_known <- length(site) == 1 && any(vapply(fits, function(fit) site %in% fit$sites, TRUE))
    if (!is_known) {
      abort("`site` must be one of the fitted sites, not ", format_values(site), ".")
    }
  }
  site_labels <- rep(list(c(site, NA_character_)[1]), length(fits))
  components <- build_component_quantities(fits, site_labels, TRUE, equation_draw_count)
  sum_components <- function(parts) {
    terms <- stack_rows(lapply(parts, `[[`, "terms"))
    terms$group <- names(fits)[as.integer(terms$group)]
    draws <- array(
      unlist(lapply(parts, `[[`, "draws"), use.names = FALSE),
      c(equation_draw_count, 4, nrow(terms))
    )
    new_quantity(terms, "fitted to felled trees", draws = draws)
  }
  is_root <- names(components) == "root"
  parts <- list(biomass = components[!is_root], root_biomass = components[is_root])
  if (includes_components) {
    parts[paste0(names(components)[!is_root], "_biomass")] <- lapply(components[!is_root], list)
  }
  lapply(parts[lengths(parts) > 0], sum_components)
}

# A quantity for each component of `fits`. Its groups are numbered by fit, and within a fit by its `site_labels`.
build_component_quantities <- function(fits, site_labels, correct, draw_count = 0) {
  groups <- as.character(seq_len(sum(lengths(site_labels))))
  build_quantity <- function(component) {
    coefficients <- do.call(
      rbind,
      Map(compute_point_coefficients, fits, site_labels, component, correct)
    )
    quantity <- new_quantity(
      new_terms(groups, coefficients[, 1], coefficients[, 2], coefficients[, 3]),
      ""
    )
    if (draw_count > 0) {
      draws <- Map(select_coefficient_draws, fits, site_labels, component, correct, draw_count)
      quantity$draws <- array(unlist(draws, use.names = FALSE), c(draw_count, 4, length(groups)))
    }
    quantity
  }
  lapply(stats::setNames(nm = fits[[1]]$components), build_quantity)
}

# For one component, a row for each site label: the intercept and the powers of diameter and height.
compute_point_coefficients <- function(fit, labels, component, correct) {
  index <- match(component, fit$components)
  point <- fit$point
  intercepts <- rep(
    point$coefficients[index, 1] + correct * point$variance[index] / 2,
    length(labels)
  )
  if (!is.null(fit$site)) {
    effects <- point$site_effects[match(labels, fit$sites), index]
    intercepts <- intercepts +
      ifelse(is.na(effects), correct * point$site_variance[index] / 2, effects)
  }
  powers <- allometry_forms[[fit$form]]$powers %*% point$coefficients[index, -1]
  matrix(c(intercepts, rep(powers, each = length(labels))), ncol = 3)
}

# `draw_count` evenly spaced rows of a fit's posterior draws.
select_draw_rows <- function(fit, draw_count) {
  ceiling(seq_len(draw_count) * (nrow(fit$draws$residual) / draw_count) - 1e-9)
}

# The residual variances of those draws, by component. The cap affects only draws whose masses overflow anyway.
select_residual_variances <- function(fit, rows) {
  pmin(extract_variances(fit$draws$residual[rows, , drop = FALSE]), 100)
}

# For one component, a matrix of draws by `coefficient_names` for each site label.
select_coefficient_draws <- function(fit, labels, component, correct, draw_count) {
  rows <- select_draw_rows(fit, draw_count)
  index <- match(component, fit$components)
  powers <- allometry_forms[[fit$form]]$powers
  draws <- fit$draws$coefficients[
    rows,
    (index - 1) * (ncol(powers) + 1) + seq_len(ncol(powers) + 1),
    drop = FALSE
  ]
  intercepts <- draws[, 1] + correct * select_residual_variances(fit, rows)[, index] / 2
  slopes <- cbind(tcrossprod(draws[, -1, drop = FALSE], powers), 0)
  lapply(labels, function(label) {
    cbind(intercepts + select_site_effect_draws(fit, label, rows, index), slopes)
  })
}

select_site_effect_draws <- function(fit, label, rows, component_index) {
  if (is.null(fit$site)) {
    return(0)
  }
  site_index <- match(label, fit$sites)
  if (!is.na(site_index)) {
    return(fit$draws$site_effects[rows, (component_index - 1) * length(fit$sites) + site_index])
  }
  covariances <- fit$draws$site[rows, , drop = FALSE]
  deviates <- draw_standard_deviates(covariances, fit$seed, enc2utf8(paste("site", label)))
  (deviates * sqrt(extract_variances(covariances)))[, component_index]
}

# Correlated standard normals for each draw of a covariance matrix. Each column becomes the normal quantiles in the
# same order, which removes most of the intervals' Monte Carlo error.
draw_standard_deviates <- function(covariances, seed, stream_name) {
  deviates <- stop_on_error(rs_normal_draws(covariances, seed, stream_name)) /
    sqrt(extract_variances(covariances))
  deviates[order(col(deviates), deviates)] <- stats::qnorm(stats::ppoints(nrow(deviates)))
  deviates
}
