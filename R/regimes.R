#' Choose among management regimes
#'
#' Projects every stand under every regime, and compares their net present values.
#'
#' @details
#' A regime has the value of its own run of [simulate()][simulate.standwise_growth_model] with the same `seed`, valued
#' by [compute_npv()]. All regimes use common random numbers, so a replicate's storms and outbreaks are the same in
#' each, and `probability_best` compares them within replicates. Regimes are projected together until their treatments
#' first differ, and no yearly table is kept. With [mirai::daemons()], chunks of stands go to the daemons.
#'
#' @param model A [growth_model()].
#' @inheritParams assign_regimes
#' @param ... Named arguments of [simulate()][simulate.standwise_growth_model]: `newdata` (an inventory) and
#'   `equations`, which are required, and others such as `nsim`, `seed`, and `years` or `to_year`.
#' @inheritParams compute_npv
#' @param level The coverage of the interval of `npv`.
#' @return A data frame of class `standwise_regimes`, with a row for each `plot` and `regime`:
#'   * `npv`: the mean net present value per hectare.
#'   * `sd`, `lower`, `upper`: its standard deviation and interval over the replicates, whose coverage is `level`.
#'   * `probability_best`: the share of replicates in which the regime has the highest value. Ties share equally.
#'   * `harvest_volume`: the mean total of `quantity` that is cut, per hectare.
#'   * `carbon`, if `equations` have it: the forest's carbon in Mg/ha, as a mean over years and replicates.
#'
#'   `plot()` draws value against carbon, or else against the harvested volume. [assign_regimes()] gives each plot its
#'   best regime.
#' @family growth functions
#' @export
#' @examples
#' inv <- simulated_network(100, seed = 1)
#' equations <- as_equations(
#'   data.frame(
#'     species = "other", quantity = c("volume", "carbon"), a = c(4e-5, 0.012), b = 2, c = 0.95
#'   )
#' )
#' regimes <- list(
#'   reserve = NULL, thinned = harvest(c(5, 25), remove = 0.3), cleared = harvest(10, remove = 1)
#' )
#' compared <- compare_regimes(
#'   growth_model(inv), regimes, newdata = subset(inv, plot == "S0001"), years = 40,
#'   seed = 1, equations = equations, prices = 50, rate = 0.02
#' )
#' compared
#' plot(compared)
compare_regimes <- function(
  model,
  regimes,
  ...,
  prices,
  costs = NULL,
  rate,
  carbon_price = 0,
  final_stand = TRUE,
  quantity = "volume",
  level = 0.9
) {
  model <- check_growth_model(model)
  regimes <- check_regimes(regimes)
  level <- check_number(level, 0, 1)
  settings <- new_comparison_settings(model, regimes, list(...))
  economics <- new_economics(
    collect_economic_arguments(environment()),
    names(settings$equations$quantities)
  )
  check_has_carbon(economics, settings$equations)
  start <- prepare_starting_stands(model, settings)
  check_schedule(model, settings$management, start)
  job <- c(
    new_projection_job(model, start, settings),
    list(
      economics = build_engine_economics(economics, start$species, settings$equations),
      regime_names = names(regimes),
      treatment_regimes = rep(seq_along(regimes), lengths(regimes)),
      level = level
    )
  )
  # A chunk holds three values for each regime, where a projection holds the tree records.
  start$record_counts[] <- 3 * length(regimes)
  plan <- plan_chunks(start, settings, get_worker_count())
  extract <- function(chunk_index) extract_chunk(plan, chunk_index, start, settings)
  chunks <- map_chunks(nrow(plan), extract, compare_chunk, job, "Comparing regimes")
  # The chunks of one plot's replicates are summarized together.
  tables <- lapply(split(chunks, plan$first_plot), function(parts) {
    if (length(parts) == 1) parts[[1]] else summarize_outcomes(stack_rows(parts), job)
  })
  table <- data.frame(plot = rep(start$plot_ids, each = length(regimes)), stack_rows(tables))
  if (!"carbon" %in% names(settings$equations$quantities)) {
    table$carbon <- NULL
  }
  structure(table, class = c("standwise_regimes", "data.frame"))
}

# The settings of a run whose schedule has the treatments of all `regimes`. `arguments` are some of simulate()'s.
new_comparison_settings <- function(model, regimes, arguments) {
  defaults <- formals(simulate.standwise_growth_model)
  excluded_names <- c("object", "management", "keep_trees", "measures", "path", "...")
  supported_names <- setdiff(names(defaults), excluded_names)
  check_list_elements(arguments, supported_names, "...")
  if (is.null(arguments[["newdata"]])) {
    abort("`newdata` must be given: an inventory of the stands to project.")
  }
  if (!is.null(arguments[["to_year"]]) && !is.null(arguments[["years"]])) {
    abort("Give `years` or `to_year`, not both.")
  }
  arguments <- c(arguments, lapply(defaults[setdiff(supported_names, names(arguments))], eval))
  arguments$management <- regimes
  new_run_settings(model, select_starting_inventory(arguments$newdata, model), arguments)
}

# The summary of a chunk that has all replicates of its plots, and otherwise the outcome of each replicate.
compare_chunk <- function(job, chunk, task) {
  step_counts <- vapply(chunk$kept_steps, max, 1L) + 1L
  request <- c(
    new_engine_request(job, chunk, step_counts, logical(sum(step_counts))),
    job[c("economics", "treatment_regimes")],
    list(regime_count = length(job$regime_names))
  )
  outcomes <- list2DF(stop_on_error(switch(
    job$model$method,
    calibrated = rs_calibrated_compare_regimes(job$model$bytes, request, task),
    kershaw = rs_kershaw_compare_regimes(build_kershaw_tables(job$model), request, task)
  )))
  if (length(chunk$replicates) == job$nsim) summarize_outcomes(outcomes, job) else outcomes
}

# `outcomes` go by plot, replicate and regime. The result goes by plot and regime.
summarize_outcomes <- function(outcomes, job) {
  regime_count <- length(job$regime_names)
  group_count <- nrow(outcomes) / job$nsim
  row_indices <- seq_len(nrow(outcomes)) - 1L
  groups <- row_indices %/%
    (regime_count * job$nsim) *
    regime_count +
    row_indices %% regime_count +
    1L
  compute_mean <- function(values) sum_by(values, groups, group_count) / job$nsim
  values <- matrix(outcomes$npv, ncol = regime_count, byrow = TRUE)
  is_best <- values == values[cbind(seq_len(nrow(values)), max.col(values, "first"))]
  npv <- summarise_by(outcomes$npv, groups, group_count, (1 + c(-1, 1) * job$level) / 2)
  data.frame(
    regime = rep_len(job$regime_names, group_count),
    stats::setNames(npv, c("npv", "sd", "lower", "upper")),
    level = compute_attained_level(job$nsim, job$level),
    probability_best = compute_mean(c(t(is_best / rowSums(is_best)))),
    harvest_volume = compute_mean(outcomes$harvest_volume),
    carbon = compute_mean(outcomes$carbon)
  )
}
