#' A yield table by decade
#'
#' Summarises each projected stand at regular intervals, as the mean over the replicates.
#'
#' @param run A run from [simulate()][simulate.standwise_growth_model] with `equations`, or its output directory.
#' @param quantity The quantity of the run's [equations] to tabulate. By default the first.
#' @param interval The years between rows. The last step always has a row.
#' @param age The stand age at step 0, which adds the columns `age` and `mai`: one number, or numbers named by plot.
#' @param level The probability within the interval of the standing quantity.
#' @param units `"metric"` or `"imperial"`.
#' @return A data frame with a row for each plot and reported step. `print()` states its units.
#'
#'   | column | meaning |
#'   | --- | --- |
#'   | `plot`, `step`, `year`, `age` | the stand and the time |
#'   | `stems`, `ba`, `dq`, `top_ht` | as in [stand_metrics()], after any harvest of that year |
#'   | `standing`, `lower`, `upper` | the quantity in live trees, and its interval |
#'   | `harvest`, `mortality` | the quantity that was cut and that died since the previous row |
#'   | `total_yield` | `standing` plus all harvests since step 0 |
#'   | `pai` | net periodic annual increment: the change in `total_yield` per year since the previous row |
#'   | `mai` | mean annual increment, `total_yield / age`; harvests before step 0 are not known |
#' @examples
#' network <- simulated_network(100, seed = 1)
#' equations <- as_equations(
#'   data.frame(species = "other", quantity = "volume", a = 4e-5, b = 2, c = 0.95)
#' )
#' run <- simulate(
#'   growth_model(network), seed = 1, newdata = subset(network, plot == "S0001"), years = 40,
#'   equations = equations, management = harvest(15, remove = 0.3)
#' )
#' build_yield_table(run, age = 45)
#' @export
build_yield_table <- function(
  run,
  quantity = NULL,
  interval = 10,
  age = NULL,
  level = 0.9,
  units = "metric"
) {
  source <- open_run(run)
  equations <- source$settings$equations
  if (is.null(equations)) {
    abort("`run` has no volume or biomass. Call simulate() with `equations`.")
  }
  quantity <- check_text(
    c(quantity, if (is.null(quantity)) names(equations$quantities)[1]),
    "one quantity",
    "quantity"
  )
  check_has_quantities(equations, quantity, "quantity")
  interval <- check_count(interval)
  level <- check_number(level, 0, 1)
  variables <- c(stems = "stems", ba = "ba", dq = "dq", top_ht = "top_ht", standing = quantity)
  variables[c("harvest", "mortality")] <- paste0(c("harvest_", "mortality_"), quantity)
  described <- describe_stand_variables(variables, units)
  read_stands <- function(index) {
    stands <- source$read_chunk(index, "stands", unname(c("plot", "step", "year", variables)))
    stands[variables] <- Map(`*`, stands[variables], described$factor)
    select_yield_rows(
      stats::setNames(stands, c("plot", "step", "year", names(variables))),
      interval
    )
  }
  table <- summarise_yield_rows(stack_rows(lapply(seq_len(source$chunk_count), read_stands)), level)
  if (!is.null(age)) {
    ages <- match_stand_ages(age, table$plot) + table$step
    table <- cbind(
      table[1:3],
      age = ages,
      table[-(1:3)],
      mai = table$total_yield / replace(ages, ages == 0, NA)
    )
  }
  description <- paste0(
    "Yield table of ",
    quantity,
    " in ",
    described$unit[5],
    ", with the mean and ",
    format_percent(compute_attained_level(source$settings$nsim, level)),
    " interval of ",
    format_count_with_noun(source$settings$nsim, "replicate"),
    ". Increments are per year. ",
    toString(paste0(variables[1:4], ": ", described$unit[1:4])),
    "."
  )
  structure(table, description = description, class = c("standwise_yield_table", "data.frame"))
}

# The reported steps of each replicate, with `harvest` and `mortality` summed since the previous reported step.
# `stands` goes by plot, replicate and step.
select_yield_rows <- function(stands, interval) {
  is_reported <- stands$step %% interval == 0 | c(stands$step[-1] == 0, TRUE)
  periods <- cumsum(is_reported) - is_reported + 1
  rows <- take_rows(stands, which(is_reported))
  rows[c("harvest", "mortality")] <- lapply(
    stands[c("harvest", "mortality")],
    sum_by,
    periods,
    nrow(rows)
  )
  rows
}

summarise_yield_rows <- function(rows, level) {
  codes <- encode_pairs(rows$plot, rows$step)
  first_rows <- which(!duplicated(codes))
  groups <- match(codes, codes[first_rows])
  summarise_column <- function(values, probs = numeric()) {
    summarise_by(values, groups, length(first_rows), probs)
  }
  compute_means <- function(columns) {
    lapply(rows[columns], function(values) summarise_column(values)$mean)
  }
  standing <- summarise_column(rows$standing, c(1 - level, 1 + level) / 2)
  table <- list2DF(c(
    take_rows(rows[c("plot", "step", "year")], first_rows),
    compute_means(c("stems", "ba", "dq", "top_ht")),
    list(standing = standing$mean, lower = standing[[3]], upper = standing[[4]]),
    compute_means(c("harvest", "mortality"))
  ))
  table$total_yield <- table$standing +
    stats::ave(table$harvest, cumsum(table$step == 0), FUN = cumsum)
  table$pai <- replace(c(NA, diff(table$total_yield) / diff(table$step)), table$step == 0, NA)
  table
}

match_stand_ages <- function(age, plots) {
  if (is.null(names(age))) {
    return(check_number(age, min = 0))
  }
  ages <- unname(age[match_ids(plots, names(age))])
  abort_if_invalid_rows(
    list(plot = plots),
    !is.finite(ages) | ages < 0,
    "`age` is missing or negative",
    "Name an age for each plot."
  )
  ages
}

#' @export
print.standwise_yield_table <- function(x, ...) {
  writeLines(strwrap(attr(x, "description")))
  table <- as.data.frame(x)
  measures <- setdiff(names(table)[vapply(table, is.double, TRUE)], "plot")
  table[measures] <- Map(
    round,
    table[measures],
    as.integer(measures %in% c("ba", "dq", "top_ht", "pai", "mai"))
  )
  print(table, row.names = FALSE, ...)
  invisible(x)
}
