co2_per_carbon <- 44 / 12

#' Net present value and soil expectation value
#'
#' `compute_npv()` discounts a run's revenues and costs to step 0. `compute_sev()` values bare land that repeats the
#' run for ever.
#'
#' @details
#' A cash flow at step \eqn{t} is divided by \eqn{(1 + rate)^t}. Prices are constant, so use a real rate. Planting is
#' paid in the year of the planting, and not when the trees reach the diameter limit.
#'
#' The final stand is worth what a clearcut in the last step would add, after the costs of the harvest and of the
#' carbon that it removes, and at least zero. The land has no value beyond that, so compare rotations of different
#' lengths by `compute_sev()`, or over a long run with [repeat_rotation()].
#'
#' The soil expectation value is \eqn{npv / (1 - (1 + rate)^{-T})}, where \eqn{T} is the last step. The run must be one
#' rotation: its stands are bare at step 0, where the harvest of the previous stand is not counted, and what stands at
#' the last step is sold.
#'
#' @param run A result of [simulate()][simulate.standwise_growth_model] with `equations`, or its output directory.
#' @param prices The price per m³: one number, numbers named by species, or a data frame of `price` with `species`,
#'   `dbh` or both. A row applies from its `dbh` (cm) to the next of its species, and smaller trees have no value. The
#'   species `"other"` stands for all that are not listed.
#' @param costs Named numbers, each zero by default: `harvest` and `plant`, per hectare in each year with such a
#'   treatment; `harvest_volume`, per m³ cut; `seedling`, per planted stem; and `annual`, per hectare from step 1.
#' @param rate The annual discount rate, such as 0.03.
#' @param carbon_price The price per Mg of CO₂, which is earned as the forest's carbon grows and paid as it falls
#'   (`net_co2_flux` of [set_dead_wood()]). Harvested carbon counts as emitted.
#' @param final_stand Whether the value of the trees that stand at the last step is included.
#' @param quantity The quantity of the run's `equations` that is sold, such as that of [add_merchantable_volume()].
#' @return A data frame with a row for each `plot` and `replicate`, in the currency of `prices` per hectare.
#'   `compute_npv()` gives `npv` and its discounted parts: `npv = revenue - cost + carbon_value + final_value`.
#'   `compute_sev()` gives `sev`.
#' @family growth functions
#' @export
#' @examples
#' inv <- simulated_network(100, seed = 1)
#' equations <- as_equations(
#'   data.frame(species = "other", quantity = "volume", a = 4e-5, b = 2, c = 0.95)
#' )
#' rotation <- list(harvest(0, remove = 1), plant(0, "spruce", 1500), harvest(40, remove = 0.3))
#' run <- simulate(
#'   growth_model(inv), nsim = 5, seed = 1, newdata = subset(inv, plot == "S0001"), years = 60,
#'   equations = equations, management = rotation
#' )
#' prices <- data.frame(dbh = c(10, 24), price = c(20, 55))
#' costs <- c(harvest = 300, seedling = 0.4)
#' compute_npv(run, prices, costs, rate = 0.03)
#' compute_sev(run, prices, costs, rate = 0.03)
compute_npv <- function(
  run,
  prices,
  costs = NULL,
  rate,
  carbon_price = 0,
  final_stand = TRUE,
  quantity = "volume"
) {
  arguments <- collect_economic_arguments(environment())
  value_chunks(run, arguments, function(tables, economics, settings) {
    values <- sum_discounted_flows(tables, economics, settings)
    values$npv <- values$revenue - values$cost + values$carbon_value + values$final_value
    values
  })
}

#' @rdname compute_npv
#' @export
compute_sev <- function(run, prices, costs = NULL, rate, quantity = "volume") {
  arguments <- c(
    collect_economic_arguments(environment()),
    list(carbon_price = 0, final_stand = TRUE)
  )
  value_chunks(run, arguments, function(tables, economics, settings) {
    stands <- tables$stands
    last_steps <- stands$step[find_last_steps(stands)]
    if (economics$rate == 0 || any(last_steps == 0)) {
      abort("The soil expectation value needs a `rate` above 0 and a run of at least one year.")
    }
    abort_if_invalid_rows(
      stands,
      stands$step == 0 & stands$ba > stands$planting_ba + 1e-9,
      "`run` must start from bare land, and has trees at step 0",
      "Begin its `management` with `harvest(0, remove = 1)`."
    )
    tables$stands[stands$step == 0, c("harvest_stems", paste0("harvest_", economics$quantity))] <- 0
    values <- sum_discounted_flows(tables, economics, settings)
    npv <- values$revenue - values$cost + values$final_value
    data.frame(values[c("plot", "replicate")], sev = npv / (1 - (1 + economics$rate)^-last_steps))
  })
}

# The arguments of compute_npv() that the function of `frame` has.
collect_economic_arguments <- function(frame) {
  for (name in c("prices", "rate")) {
    if (eval(call("missing", as.name(name)), frame)) {
      abort("`prices` and `rate` must be given, as in `prices = 50, rate = 0.03`.")
    }
  }
  mget(intersect(names(formals(compute_npv))[-1], names(frame)), frame)
}

# Stacks what `value_tables(tables, economics, settings)` returns for each chunk of `run`.
value_chunks <- function(run, arguments, value_tables) {
  if (!inherits(run, "standwise_run") && !is.character(run)) {
    abort(
      "`run` must be a result of `simulate()` or its output directory, not ",
      describe_value(run),
      "."
    )
  }
  source <- open_run(run)
  settings <- source$settings
  economics <- new_economics(
    arguments,
    c(names(settings$equations$quantities), names(settings$measures))
  )
  check_has_carbon(economics, settings$equations)
  stack_rows(lapply(seq_len(source$chunk_count), function(index) {
    tables <- lapply(stats::setNames(nm = replicate_tables), function(name) {
      source$read_chunk(index, name)
    })
    value_tables(tables, economics, settings)
  }))
}

# The last row of each trajectory of a table whose trajectories start at step 0.
find_last_steps <- function(stands) {
  which(c(stands$step[-1] == 0, TRUE))
}

# A row for each plot and replicate of `tables`, with the discounted sum of each kind of cash flow.
sum_discounted_flows <- function(tables, economics, settings) {
  stands <- tables$stands
  costs <- economics$costs
  last_rows <- find_last_steps(stands)
  discount_factors <- (1 + economics$rate)^-stands$step
  sum_flows <- function(flows) {
    sum_by(flows * discount_factors, cumsum(stands$step == 0), length(last_rows))
  }
  harvest_volume <- stands[[paste0("harvest_", economics$quantity)]]
  has_harvest <- stands$harvest_stems > 0
  seedling_stems <- count_seedlings(stands, settings$management)
  treatment_costs <- costs$harvest *
    has_harvest +
    costs$harvest_volume * harvest_volume +
    costs$plant * (seedling_stems > 0) +
    costs$seedling * seedling_stems
  price_carbon <- function(column) {
    if (economics$carbon_price > 0) economics$carbon_price * stands[[column]] else 0
  }
  values <- data.frame(
    take_rows(stands[c("plot", "replicate")], last_rows),
    revenue = sum_flows(
      harvest_volume * compute_mean_prices(tables$harvested, stands, economics, settings)
    ),
    cost = sum_flows(treatment_costs + costs$annual * (stands$step > 0)),
    carbon_value = sum_flows(price_carbon("net_co2_flux")),
    final_value = 0
  )
  if (economics$final_stand) {
    net_prices <- compute_mean_prices(tables$trees, stands, economics, settings) -
      costs$harvest_volume
    clearcut_values <- stands[[economics$quantity]] *
      net_prices -
      costs$harvest * (!has_harvest) -
      co2_per_carbon * price_carbon("carbon")
    values$final_value <- (pmax(clearcut_values, 0) * discount_factors)[last_rows]
  }
  values
}

# For each row of `stands`, the mean price of its `trees`, weighted by their volume.
compute_mean_prices <- function(trees, stands, economics, settings) {
  prices <- economics$prices
  if (nrow(trees) == 0) {
    return(0)
  }
  rows_by_species <- split(seq_len(nrow(trees)), trees$species)
  price_rows <- find_price_rows(prices, names(rows_by_species))
  tree_prices <- numeric(nrow(trees))
  for (index in seq_along(price_rows)) {
    rows <- rows_by_species[[index]]
    classes <- prices[price_rows[[index]], ]
    tree_prices[rows] <- c(0, classes$price)[findInterval(trees$dbh[rows], classes$dbh) + 1]
  }
  measure <- settings$measures[[economics$quantity]]
  volumes <- trees$tpha *
    if (is.null(measure)) {
      evaluate_equations(settings$equations, trees$species, trees$dbh, trees$ht)[[
        economics$quantity
      ]]
    } else {
      measure(trees[c("plot", "species", "dbh", "ht")])
    }
  first_rows <- which(stands$step == 0)
  plot_ids <- unique(stands$plot[first_rows])
  encode_trajectories <- function(table) {
    match(table$plot, plot_ids) * as.double(settings$nsim) + table$replicate
  }
  trajectories <- match(
    encode_trajectories(trees),
    encode_trajectories(stands[first_rows, c("plot", "replicate")])
  )
  stand_rows <- first_rows[trajectories] + trees$step
  total_volumes <- sum_by(volumes, stand_rows, nrow(stands))
  ifelse(
    total_volumes > 0,
    sum_by(volumes * tree_prices, stand_rows, nrow(stands)) / total_volumes,
    0
  )
}

# The stems per hectare that `schedule` plants in each row of `stands`.
count_seedlings <- function(stands, schedule) {
  get_times <- function(year) if (is_calendar_year(year)) floor(stands$year) else stands$step
  stems <- numeric(nrow(stands))
  for (entry in Filter(function(entry) is_planting(entry$treatment), schedule)) {
    treatment <- entry$treatment
    is_planted <- get_times(treatment$year[1]) %in%
      treatment$year &
      get_times(entry$from) >= entry$from &
      get_times(entry$until) <= entry$until &
      is_treated_plot(treatment, stands$plot)
    stems <- stems + treatment$tpha * is_planted
  }
  stems
}
