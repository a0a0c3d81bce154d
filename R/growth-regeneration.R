#' Regeneration after a harvest or stand-replacing mortality
#'
#' A calibrated [growth_model()] learns from the network's disturbed plots when recruits arrive, how many and of which
#' species. `set_regeneration()` replaces that with regeneration that you state.
#'
#' @section Disturbances:
#' The *intensity* of a disturbance is the fraction of the basal area that was cut or died within ten years, in a
#' projection or between a stand's measured visits. Up to 0.4, as in a thinning, the model's ordinary ingrowth applies.
#' From there to 0.8, regeneration replaces a proportional share of it, and beyond 0.8 all. The regeneration phase
#' lasts five years more than twice the *seedling time*, which is five years to breast height plus one for each 0.6 cm
#' of the inventory's `min_dbh`.
#'
#' @section Learned regeneration:
#' Recruits reach the diameter limit along a curve of the years since the disturbance. Boosted trees scale it by the
#' site, the intensity, the stand before the disturbance and the stand that has regrown so far, and a donor plot with a
#' similar expectation supplies the ratio of observed to expected stems. Other boosted trees predict the species from
#' the site and the composition before and since the disturbance; their shares are averaged with the composition
#' before it, which has the weight 0.3. A species that does not colonize the network's undisturbed
#' stands returns only where it grew before. If the network's clearcuts were planted, their stems are part of the curve.
#'
#' @section The prior:
#' Learning needs 25 plots that lost 70% of their basal area and had new recruits at least half the seedling time later.
#' With fewer, `print(model)` says so and a prior applies, which is an assumption: arrival times are gamma distributed
#' with shape 5 and a mode at the seedling time; the stems are 1.5 times the network's 90th percentile, less as the
#' stand closes; and the species are those before the disturbance. Models of earlier releases use the prior too.
#' `method = "kershaw"` keeps its published ingrowth unless you state the regeneration.
#'
#' @section Saplings and planting:
#' An inventory's `saplings`, such as those of FIA's microplots, are released by a disturbance that is in progress at
#' the start or happens within the seedling time. They grow 0.5 cm a year to the diameter limit, and 3% die each year.
#' Saplings and [planted][plant()] seedlings take space from all other recruits until ten years after they reach the
#' limit: their share is their stems over the network's 90th percentile of stems per hectare.
#'
#' @param model A [growth_model()].
#' @param species The species that regenerate. One may be repeated with several delays.
#' @param tpha For each of `species`, the stems per hectare that reach the diameter limit after a clearcut. Zero means
#'   that nothing regenerates. Ordinary ingrowth resumes ten years after the last delay.
#' @param delay For each of `species`, the years from the disturbance until then. By default it is the seedling time.
#' @return The model with the stated regeneration.
#' @family growth functions
#' @export
#' @examples
#' inv <- simulated_network(100, seed = 1)
#' model <- set_regeneration(
#'   growth_model(inv), c("birch", "fir"), tpha = c(400, 900), delay = c(15, 25)
#' )
#' model
#' stand <- subset(inv, plot == "S0001")
#' plot(simulate(model, seed = 1, newdata = stand, years = 50, management = harvest(5, remove = 1)))
set_regeneration <- function(model, species, tpha, delay = NULL) {
  model <- check_growth_model(model)
  species <- check_species_names(species)
  unknown_species <- setdiff(species, model$species)
  if (length(unknown_species)) {
    abort(
      "`species` has ",
      format_values(unknown_species),
      ", which the model has never seen. It knows ",
      format_values(model$species, 20),
      "."
    )
  }
  check_each <- function(values, name, check, ...) {
    if (!length(values) %in% c(1, length(species))) {
      abort(
        "`",
        name,
        "` must have one value, or one for each of the ",
        length(species),
        " `species`."
      )
    }
    if (!is.null(names(values))) {
      values <- reorder_by_name(values, species, name)
    }
    rep_len(unlist(lapply(values, check, ..., name = name)), length(species))
  }
  model$regeneration <- list(
    source = "stated",
    species = species,
    tpha = check_each(tpha, "tpha", check_number, 0, max_planted_stems),
    delay = check_each(
      coalesce_values(delay, estimate_seedling_years(model)),
      "delay",
      check_count,
      1,
      max_projection_years
    )
  )
  model$version_1_fingerprint <- NULL
  model$fingerprint <- compute_fingerprint(model)
  model
}

# Five years to reach breast height, then 0.6 cm a year to the diameter limit.
estimate_seedling_years <- function(model) {
  as.integer(round(5 + model$min_dbh / 0.6))
}

# The engine's `NetworkScales`. The lower bounds matter only for a network of mostly empty plots.
compute_network_scales <- function(model) {
  list(
    min_dbh = as.double(model$min_dbh),
    seedling_years = estimate_seedling_years(model),
    median_ba = max(model$support$density$median_ba, 1),
    full_stems = max(model$support$density$dense_stems, 50)
  )
}

# The `regeneration` of a model. Its `source` is "learned", "prior", "stated" or "none".
fit_regeneration <- function(model, inv, data) {
  if (model$method == "kershaw") {
    return(list(source = "none"))
  }
  settings <- c(
    compute_network_scales(model),
    list(sites = build_site_matrix(model$site, inv$plots), seed = model$seed)
  )
  task <- new_engine_task("Fitting regeneration")
  fitted <- stop_on_error(rs_fit_regeneration(data, inv$height_curve, settings, task))
  c(list(source = if (length(fitted$bytes)) "learned" else "prior"), fitted)
}

# Models of format version 1 have no `regeneration`.
get_regeneration <- function(model) {
  if (is.null(model$regeneration)) {
    return(list(source = if (model$method == "kershaw") "none" else "prior"))
  }
  model$regeneration
}

describe_regeneration <- function(model) {
  regeneration <- get_regeneration(model)
  plots <- if (!is.null(regeneration$plot_count)) {
    format_count_with_noun(regeneration$plot_count, "regrowing plot")
  }
  switch(
    regeneration$source,
    none = "Regeneration: the method's ordinary ingrowth",
    learned = paste("Regeneration: learned from", plots),
    prior = paste0(
      "Regeneration: assumed",
      if (!is.null(plots)) {
        paste0(", as the network has ", plots, " and ", regeneration$min_plot_count, " are needed")
      }
    ),
    stated = paste0(
      "Regeneration: stated, per hectare: ",
      toString(paste(regeneration$tpha, regeneration$species, "after", regeneration$delay, "years"))
    )
  )
}

# Tells the user when most of a stand is to be cut and the model could not learn what follows.
inform_if_regeneration_assumed <- function(model, treatments) {
  min_ba <- 0.3 * compute_network_scales(model)$median_ba
  is_heavy <- function(treatment) {
    isTRUE(treatment$remove >= 0.7) ||
      isTRUE(treatment$residual_ba <= min_ba)
  }
  if (get_regeneration(model)$source == "prior" && any(vapply(treatments, is_heavy, TRUE))) {
    inform(describe_regeneration(model), ". State your own with `set_regeneration()`.")
  }
}

# The argument of the engine's `read_regeneration`.
build_engine_regeneration <- function(model) {
  regeneration <- get_regeneration(model)
  c(
    regeneration,
    compute_network_scales(model),
    list(species_indices = match(regeneration$species, model$species))
  )
}

# The saplings of each plot's last visit, in the species that the model has seen above the diameter limit.
select_starting_saplings <- function(model, inv) {
  saplings <- inv[["saplings"]]
  last_visits <- take_rows(inv$plots[c("plot", "year")], find_last_visits(inv$plots))
  table <- data.frame(
    plot_indices = if (is.null(saplings)) integer() else match_visits(saplings, last_visits),
    species_indices = match(saplings$species, model$species),
    dbh = as.double(saplings$dbh),
    tpha = as.double(saplings$tpha)
  )
  table <- take_rows(table, which(stats::complete.cases(table)))
  take_rows(table, do.call(order, unname(table)))
}

# The part of select_starting_saplings() for a chunk of `plot_indices`, which it numbers from 1.
extract_saplings <- function(saplings, plot_indices) {
  saplings$plot_indices <- match(saplings$plot_indices, plot_indices)
  take_rows(saplings, which(!is.na(saplings$plot_indices)))
}
