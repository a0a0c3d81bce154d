# Times every exported feature through R, beside its peer where there is one, and names those that fall short.
#   Rscript bench/run.R [PATTERN]    runs the suites whose names, such as "counts/mixed", match
# BENCH_SEED and BENCH_SIZE (a factor) vary the inputs.
suppressPackageStartupMessages(library(standwise))
source("bench/harness.R")

# Differences under a millisecond or 15% are noise, which both sides show when they run the same code.
# Sorting and caches allow a tenfold job up to twice its share.
min_difference <- 0.001
min_ratio <- 1.15
growth_allowance <- 2

list_shortfalls <- function(table) {
  slower <- function(size) {
    table[[size]] > min_ratio * table[[paste0(size, "_peer")]] + min_difference
  }
  allowed <- growth_allowance * 10^table$power
  flags <- cbind(
    `slower when small` = slower("small"),
    `slower when large` = slower("large"),
    `time grows` = table$tenfold > allowed * pmax(table$large, 0.01),
    `memory grows` = table$tenfold_mb > allowed * pmax(table$large_mb, 32)
  )
  apply(flags, 1, function(found) toString(colnames(flags)[which(found)]))
}

print_suite <- function(name, suite, table, scale) {
  sizes <- format(round(suite$sizes * scale), big.mark = ",", scientific = FALSE, trim = TRUE)
  cat(sprintf(
    "\n%s: %s %s%s\n",
    name,
    toString(sizes),
    suite$unit,
    if (length(suite$peers)) paste(", beside", toString(suite$peers)) else ""
  ))
  number <- function(values) {
    ifelse(is.na(values), "", trimws(formatC(signif(values, 3), 3, format = "fg")))
  }
  line <- "%-62s %8s %6s %8s %6s %8s %6s  %s\n"
  cat(sprintf(line, "", "small ms", "ratio", "large ms", "ratio", "x10 ms", "x10 MB", ""))
  cat(
    sprintf(
      line,
      strtrim(gsub(" +", " ", table$job), 62),
      number(1000 * table$small),
      number(table$small_peer / table$small),
      number(1000 * table$large),
      number(table$large_peer / table$large),
      number(1000 * table$tenfold),
      number(round(table$tenfold_mb)),
      table$shortfall
    ),
    sep = ""
  )
}

# Exports and methods that no job called, under any of their names. Default methods only raise errors or delegate,
# and migrations are internal.
find_untimed_features <- function(reached) {
  namespace <- asNamespace("standwise")
  methods <- unlist(getNamespaceInfo(namespace, "S3methods")[, 3])
  is_internal <- endsWith(methods, ".default") | startsWith(methods, "get_migrations.")
  features <- union(getNamespaceExports(namespace), methods[!is_internal])
  functions <- mget(features, namespace, inherits = TRUE)
  timed <- functions[features %in% reached]
  sort(features[!vapply(functions, function(one) any(vapply(timed, identical, NA, one)), NA)])
}

files <- list.files("bench/suites", full.names = TRUE)
families <- lapply(stats::setNames(files, sub("[.]R$", "", basename(files))), function(file) {
  source(file)$value
})
suites <- unlist(families, recursive = FALSE)
names(suites) <- sub(".", "/", names(suites), fixed = TRUE)
selected <- grep(c(commandArgs(TRUE), "")[1], names(suites), value = TRUE)
if (length(selected) == 0) {
  stop("No suite matches. They are: ", toString(names(suites)))
}

scale <- as.numeric(Sys.getenv("BENCH_SIZE", "1"))
tables <- lapply(selected, function(name) {
  table <- run_suite(suites[[name]], as.integer(Sys.getenv("BENCH_SEED", "2027")), scale)
  table$shortfall <- list_shortfalls(table)
  print_suite(name, suites[[name]], table, scale)
  table
})

jobs <- do.call(rbind, tables)
missed <- if (length(selected) == length(suites)) {
  find_untimed_features(unlist(lapply(tables, attr, "reached")))
}
cat(sprintf(
  "\n%d jobs, %d with a peer; %d fall short.\n",
  nrow(jobs),
  sum(!is.na(jobs$small_peer)),
  sum(nzchar(jobs$shortfall))
))
if (length(missed)) {
  writeLines(strwrap(paste("Not timed:", toString(missed))))
}
quit(status = as.integer(any(nzchar(jobs$shortfall)) || length(missed) > 0))
