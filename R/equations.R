#' Volume, biomass and carbon equations
#'
#' An object of class `standwise_equations` gives one or more quantities of a stem from its species, diameter and
#' height. Pass it as `equations` to [stand_metrics()], [simulate()][simulate.standwise_growth_model] or
#' `estimate_totals()`. It comes from one of four sources:
#'
#' | source | use |
#' | --- | --- |
#' | [fit_equations()] | the inventory has its own volume or carbon for each tree |
#' | [get_equations()] | a published system for North America |
#' | [read_equations()] | your table of coefficients |
#' | [as_equations()] | an [allometry()] fit to felled trees |
#'
#' A quantity's name contains the word `volume`, `biomass` or `carbon`, which sets its unit: m³ or kg for a stem, and
#' m³/ha or Mg/ha for a stand. Where the uncertainty of the coefficients is known, each replicate of a run takes one
#' of 200 draws of them, and all plots of that replicate share it.
#'
#' @param object,x Equations.
#' @param newdata A data frame of trees with `species`, `dbh` (cm) and, if an equation uses it, `ht` (m).
#' @param quantities The names of the quantities to keep.
#' @param species The species to draw. By default, the first 12 of each quantity.
#' @param ... For `c()`, equations of different quantities; the first sets the dead wood parameters. Otherwise empty.
#' @return `predict()` gives a data frame with a row for each tree and a column for each quantity, in m³ or kg per
#'   stem. A value is `NA` where a size that it needs is missing. `c()` and `subset()` give equations, and `plot()`
#'   a ggplot.
#' @seealso [add_merchantable_volume()], [set_dead_wood()] for the carbon pools of a run, [build_yield_table()] and
#'   `vignette("carbon", package = "standwise")`.
#' @examples
#' volume <- as_equations(
#'   data.frame(species = "other", quantity = "volume", a = 4e-5, b = 2, c = 0.95)
#' )
#' equations <- c(volume, subset(get_equations("jenkins"), "carbon"))
#' equations
#' predict(equations, data.frame(species = c("Abies balsamea", "Acer rubrum"), dbh = 25, ht = 18))
#' plot(equations, species = c("Abies balsamea", "Acer rubrum"))
#' @name equations
#' @aliases standwise_equations
NULL

coefficient_names <- c("log_a", "b", "c", "d")

# The number of draws that represent an equation's uncertainty.
equation_draw_count <- 200L

# Each row is `sign * exp(log_a + b ln(dbh) + c ln(ht) + d / max(dbh, inverse_term_min_dbh))` in m3 or kg, for
# `min_dbh <= dbh < max_dbh`. The rows of one `group` of species add up.
new_terms <- function(
  group,
  log_a,
  b,
  c = 0,
  d = 0,
  sign = 1,
  min_dbh = 0,
  max_dbh = Inf,
  inverse_term_min_dbh = 2.5
) {
  columns <- list(
    group = group,
    log_a = log_a,
    b = b,
    c = c,
    d = d,
    sign = sign,
    min_dbh = min_dbh,
    max_dbh = max_dbh,
    inverse_term_min_dbh = inverse_term_min_dbh
  )
  list2DF(lapply(columns, rep_len, length(group)))
}

# The equations of one quantity. Its optional fields are:
# * `draws`: an array of draws by `coefficient_names` by terms;
# * `groups`: group labels, named by species;
# * `taxonomy`: the system by which classify_species() assigns the remaining species;
# * `unidentified_group`: the group of trees whose species is NA;
# * `dbh_limits`: `min_dbh` and `max_dbh`, each named by species.
new_quantity <- function(terms, source, ..., unidentified_group = NA_character_) {
  list(terms = terms, source = source, unidentified_group = unidentified_group, ...)
}

new_equations <- function(quantities, dead_wood = list(decay_rate = 0.04, initial_ratio = 0.14)) {
  check_quantity_names(names(quantities))
  new_stored_object(list(quantities = quantities, dead_wood = dead_wood), "standwise_equations")
}

check_quantity_names <- function(quantities) {
  is_invalid <- is.na(get_quantity_dimensions(quantities))
  if (any(is_invalid)) {
    abort(
      "The unit of the quantity ",
      format_column_names(quantities[is_invalid]),
      " is unknown. A quantity's name ",
      "must contain \"volume\", \"biomass\" or \"carbon\" as a word, as in `sawlog_volume` or `stem_biomass`."
    )
  }
  reserved_prefixes <- c(change_components, "ba", "cumulative_harvest")
  is_reserved <- grepl(paste0("^(", paste(reserved_prefixes, collapse = "|"), ")_"), quantities) |
    quantities %in% c("dead_wood_carbon", "forest_carbon")
  if (any(is_reserved)) {
    abort(
      "The name ",
      format_column_names(quantities[is_reserved]),
      " is reserved for a column of a run. Rename the quantity."
    )
  }
  if (anyDuplicated(quantities)) {
    abort(
      "There is more than one equation for ",
      format_column_names(quantities[duplicated(quantities)]),
      ". Select quantities first, as in `subset(equations, \"volume\")`."
    )
  }
}

# `quantity` multiplied by `factor`, as carbon is a fraction of biomass.
scale_quantity <- function(quantity, factor) {
  quantity$terms$sign <- factor * quantity$terms$sign
  quantity
}

# Adds `carbon` after `biomass`, and `root_carbon` after `root_biomass`.
add_carbon_quantities <- function(quantities, carbon_fraction) {
  carbon_fraction <- check_number(carbon_fraction, 0, 1)
  for (name in intersect(c("biomass", "root_biomass"), names(quantities))) {
    carbon <- list(scale_quantity(quantities[[name]], carbon_fraction))
    quantities <- append(
      quantities,
      stats::setNames(carbon, sub("biomass", "carbon", name)),
      match(name, names(quantities))
    )
  }
  quantities
}

# A matrix of draws by `ids`. Each column has mean 0 and variance 1, and depends on its id and `purpose` alone.
draw_equation_deviates <- function(ids, purpose) {
  draw_row <- function(index) stats::qnorm(draw_uniform_by_id(ids, index, purpose))
  deviates <- do.call(rbind, lapply(as.double(seq_len(equation_draw_count / 2)), draw_row))
  deviates <- deviates / rep(sqrt(colMeans(deviates^2)), each = nrow(deviates))
  rbind(deviates, -deviates)
}

count_equation_draws <- function(equations) {
  max(vapply(equations$quantities, function(quantity) NROW(quantity$draws), 1L))
}

# The equations of one draw, without uncertainty. `index` is at most count_equation_draws().
draw_equations <- function(equations, index) {
  equations$quantities <- lapply(equations$quantities, function(quantity) {
    if (!is.null(quantity$draws)) {
      quantity$terms[coefficient_names] <- matrix(quantity$draws[index, , ], ncol = 4, byrow = TRUE)
      quantity$draws <- NULL
    }
    quantity
  })
  equations
}

#' @rdname equations
#' @export
predict.standwise_equations <- function(object, newdata, ...) {
  check_dots_empty(...)
  object <- check_equations(object)
  newdata <- check_table(newdata, c("species", "dbh"))
  if (is.null(newdata[["ht"]])) {
    newdata$ht <- rep(NA_real_, nrow(newdata))
  }
  # A seedling below breast height has a diameter of zero.
  is_seedling <- is.numeric(newdata$dbh) & newdata$dbh %in% 0
  newdata$dbh[is_seedling] <- NA
  newdata <- check_positive_columns(newdata, c("dbh", "ht"), "newdata")
  amounts <- evaluate_equations(
    object,
    newdata$species,
    replace(newdata$dbh, is_seedling, 0),
    newdata$ht
  )
  lacks_height <- !is.na(newdata$dbh) & !stats::complete.cases(amounts)
  if (any(lacks_height)) {
    warn(
      "`ht` is missing in rows ",
      format_values(rownames(newdata)[lacks_height]),
      " of `newdata`, so the quantities that need it are NA. inventory() fills heights from the measured ones."
    )
  }
  structure(amounts, row.names = attr(newdata, "row.names"))
}

#' @rdname equations
#' @export
c.standwise_equations <- function(...) {
  parts <- lapply(unname(list(...)), check_equations, "...")
  new_equations(do.call(c, lapply(parts, `[[`, "quantities")), parts[[1]]$dead_wood)
}

#' @rdname equations
#' @export
subset.standwise_equations <- function(x, quantities, ...) {
  check_dots_empty(...)
  x <- check_equations(x)
  check_has_quantities(x, quantities, "quantities")
  new_equations(x$quantities[unique(quantities)], x$dead_wood)
}

check_has_quantities <- function(equations, quantities, name) {
  available <- names(equations$quantities)
  if (!is.character(quantities) || length(quantities) == 0 || !all(quantities %in% available)) {
    abort(
      "`",
      name,
      "` must be among the equations' quantities, ",
      format_column_names(available, 20),
      ", not ",
      if (length(quantities)) format_values(setdiff(quantities, available)) else "empty",
      "."
    )
  }
}

#' Merchantable volume by species and diameter limits
#'
#' Adds a quantity that is the volume of the trees within diameter limits, and zero for the others. Call it once for
#' each product, such as pulpwood and sawlogs. A tree's whole volume goes to the product that its diameter selects:
#' the stump and top diameter are those of the volume equation.
#'
#' @param equations Volume [equations].
#' @param min_dbh,max_dbh A tree counts if `min_dbh <= dbh < max_dbh`, in cm. Each is one number, or numbers named by
#'   species, of which one named `other` serves the remaining species. `min_dbh = Inf` excludes a species.
#' @param name The name of the new quantity, which contains the word `volume`.
#' @param from The quantity that is limited.
#' @return The equations, with the new quantity. In a run, its `growth_` component includes the trees that reach
#'   `min_dbh`, and is negative if more volume passes `max_dbh` than is added.
#' @examples
#' volume <- as_equations(
#'   data.frame(species = "other", quantity = "volume", a = 4e-5, b = 2, c = 0.95)
#' )
#' equations <- add_merchantable_volume(
#'   volume, c(spruce = 23, aspen = Inf, other = 28), name = "sawlog_volume"
#' )
#' predict(equations, data.frame(species = c("spruce", "maple", "aspen"), dbh = 25, ht = 18))
#' @export
add_merchantable_volume <- function(
  equations,
  min_dbh,
  max_dbh = Inf,
  name = "merchantable_volume",
  from = "volume"
) {
  equations <- as_equations(equations)
  check_has_quantities(equations, check_text(from, "the name of one quantity"), "from")
  if (
    !identical(
      get_quantity_dimensions(c(check_text(name, "one name"), from)),
      c("volume", "volume")
    )
  ) {
    abort("`name` and `from` must contain the word \"volume\", as in \"sawlog_volume\".")
  }
  quantity <- equations$quantities[[from]]
  if (!is.null(quantity$dbh_limits)) {
    abort(
      "`",
      from,
      "` has diameter limits already. Set `from` to the quantity that it was made from."
    )
  }
  quantity$dbh_limits <- list(
    min_dbh = check_dbh_limits(min_dbh),
    max_dbh = check_dbh_limits(max_dbh)
  )
  species <- Reduce(union, lapply(quantity$dbh_limits, names))
  limits <- lapply(quantity$dbh_limits, function(limit) {
    coalesce_values(limit[species], limit[rep("other", length(species))])
  })
  is_empty <- is.finite(limits$min_dbh) & limits$min_dbh >= limits$max_dbh
  if (any(is_empty, na.rm = TRUE)) {
    abort(
      "`min_dbh` must be less than `max_dbh`, and is not for the species ",
      format_values(species[which(is_empty)]),
      "."
    )
  }
  new_equations(c(equations$quantities, stats::setNames(list(quantity), name)), equations$dead_wood)
}

check_dbh_limits <- function(limits, name = deparse(substitute(limits))) {
  force(name)
  if (length(limits) == 1 && is.null(names(limits))) {
    limits <- c(other = limits)
  }
  if (
    !is.numeric(limits) ||
      length(limits) == 0 ||
      anyNA(limits) ||
      any(limits < 0) ||
      !is_fully_named(limits)
  ) {
    abort("`", name, "` must be one diameter in cm, or diameters named by distinct species.")
  }
  limits + 0
}

#' Carbon pools and the decay of dead wood
#'
#' A run whose equations have the quantity `carbon` keeps carbon pools, in Mg/ha. **Soil and litter are not
#' included**, nor are understory plants, trees below the inventory's diameter limit or wood products.
#'
#' | column of `run$stands` | meaning |
#' | --- | --- |
#' | `carbon` | live trees, above ground |
#' | `root_carbon` | live trees, below ground, if the equations have it |
#' | `dead_wood_carbon` | dead trees with their roots, and the roots of harvested trees |
#' | `forest_carbon` | the sum of those three |
#' | `cumulative_harvest_carbon` | the aboveground carbon of all trees harvested since step 0 |
#' | `net_co2_flux` | the year's change in `forest_carbon`, times 44/12: Mg of CO₂ per hectare, positive for a sink |
#'
#' Dead wood follows `D(t) = D(t - 1) exp(-decay_rate) + input(t)`. A harvested tree leaves the forest whole, with its
#' branches, so `net_co2_flux` counts it as an emission in the year of the harvest.
#' A run that continues another keeps its pools.
#'
#' @param equations Carbon [equations].
#' @param decay_rate The decay constant, per year. The default lies between the constants that Russell and others
#'   (2014) found for downed wood of conifers (0.024 to 0.040) and hardwoods (0.043 to 0.064) in the eastern United
#'   States. Decay is faster in warmer climates.
#' @param initial_ratio The dead wood at step 0, as a fraction of `carbon`. The default is an assumption for stands
#'   without a dead wood survey. With 0, the pool has only the trees that die during the run, and the flux omits the
#'   decay of older dead wood.
#' @return The equations, with those parameters. An argument that is `NULL` keeps its value: at first 0.04 and 0.14.
#' @references Russell, Woodall, Fraver, D'Amato, Domke and Skog (2014). Residence times and decay rates of downed
#'   woody debris biomass/carbon in eastern US forests. *Ecosystems* 17, 765-777. \doi{10.1007/s10021-014-9757-5}
#' @examples
#' set_dead_wood(get_equations("jenkins"), decay_rate = 0.03, initial_ratio = 0.2)
#' @export
set_dead_wood <- function(equations, decay_rate = NULL, initial_ratio = NULL) {
  equations <- as_equations(equations)
  if (!is.null(decay_rate)) {
    equations$dead_wood$decay_rate <- check_number(decay_rate, 0, 2)
  }
  if (!is.null(initial_ratio)) {
    equations$dead_wood$initial_ratio <- check_number(initial_ratio, 0, 5)
  }
  equations
}
